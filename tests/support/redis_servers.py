"""Real Redis servers on loopback: one, a cluster of three, one with a standby, and a link that can fail."""

import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress
from types import SimpleNamespace

import redis

from support.servers import free_port, program, wait_until

DURABLE = ("--appendonly", "yes", "--appendfsync", "always")


class RedisServer:
    def __init__(self, folder, options=DURABLE, wrapper=()):
        """`wrapper` is a command that is given Redis's as its last arguments."""
        folder.mkdir(parents=True, exist_ok=True)
        self.port, self.folder = free_port(), folder
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url)
        place = "--bind", "127.0.0.1", "--port", str(self.port), "--dir", folder
        self._command = [
            *wrapper,
            program("redis-server"),
            *place,
            "--save",
            "",
            "--repl-diskless-sync-delay",
            "0",
            *options,
        ]
        self.start()

    def start(self, *options):
        self.process = subprocess.Popen([*self._command, *options], stdout=subprocess.DEVNULL)
        wait_until(self.client.ping, ignoring=redis.RedisError)

    def follow(self, primary):
        self.client.replicaof("127.0.0.1", primary.port)
        primary.wait_for_standby()

    def wait_for_standby(self):
        def confirms():
            self.client.set("probe", free_port())
            return self.client.wait(1, 100)

        # Until a standby has connected, writes have no offsets, and any confirms them.
        wait_until(lambda: self.client.info("replication").get("slave0", {}).get("state") == "online")
        wait_until(confirms)
        self.client.delete("probe")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


@contextmanager
def redis_cluster(folder):
    with ExitStack() as stack:
        nodes, buses = [], [free_port() for _ in range(3)]
        for number, bus in enumerate(buses):
            options = *DURABLE, "--cluster-enabled", "yes", "--cluster-port", str(bus)
            nodes.append(node := stack.enter_context(RedisServer(folder / f"node{number}", options)))
            slots = 16384 * number // 3, 16384 * (number + 1) // 3 - 1
            node.client.execute_command("CLUSTER", "ADDSLOTSRANGE", *slots)
            node.client.execute_command("CLUSTER", "SET-CONFIG-EPOCH", number + 1)
            node.client.execute_command("CLUSTER", "MEET", "127.0.0.1", nodes[0].port, buses[0])
        wait_until(lambda: all(node.client.cluster("INFO")["cluster_state"] == "ok" for node in nodes))
        yield SimpleNamespace(url=nodes[0].url, nodes=nodes)


@contextmanager
def lossy_link(server):
    """Passes traffic on. While `lose` holds some bytes, a command with them is run but its reply is lost.

    New connections go to `server`, which a test may change, and `drop()` breaks the open ones.
    """
    listener = socket.create_server(("127.0.0.1", 0))
    link = SimpleNamespace(url=f"redis://127.0.0.1:{listener.getsockname()[1]}/0", lose=None, server=server)
    open_ends = set()

    def drop():
        for end in list(open_ends):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    link.drop = drop

    def relay(source, sink, connection, is_reply):
        with suppress(OSError):
            while (data := source.recv(2**16)) and not (is_reply and connection.is_doomed):
                if not is_reply and link.lose and link.lose in data:
                    connection.is_doomed, link.lose = True, None
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
        open_ends.discard(source)
        source.close()

    def accept():
        with suppress(OSError):
            while True:
                near, _ = listener.accept()
                try:
                    far = socket.create_connection(("127.0.0.1", link.server.port))
                except ConnectionError:
                    near.close()
                    continue
                connection = SimpleNamespace(is_doomed=False)
                open_ends.update((near, far))
                for end in (near, far):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                for ends, is_reply in (((near, far), False), ((far, near), True)):
                    threading.Thread(target=relay, args=(*ends, connection, is_reply), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    with listener:
        yield link
