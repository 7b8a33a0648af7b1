"""Real Redis servers on loopback: one, a cluster of three, and one behind a link that can lose a reply."""

import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress
from types import SimpleNamespace

import redis

from support.servers import free_port, program, wait_until

DURABLE = ("--appendonly", "yes", "--appendfsync", "always")


class RedisServer:
    def __init__(self, folder, options=DURABLE):
        folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url)
        place = "--bind", "127.0.0.1", "--port", str(self.port), "--dir", folder
        self._command = [program("redis-server"), *place, "--save", "", *options]
        self.start()

    def start(self):
        self.process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)
        wait_until(self.client.ping, ignoring=redis.RedisError)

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
            node.client.execute_command("CLUSTER", "MEET", "127.0.0.1", nodes[0].port, buses[0])
        wait_until(lambda: all(node.client.cluster("INFO")["cluster_state"] == "ok" for node in nodes))
        yield SimpleNamespace(url=nodes[0].url, nodes=nodes)


@contextmanager
def lossy_link(server):
    """Passes traffic on. While `lose` holds some bytes, a command with them is run but its reply is lost."""
    listener = socket.create_server(("127.0.0.1", 0))
    link = SimpleNamespace(url=f"redis://127.0.0.1:{listener.getsockname()[1]}/0", lose=None)

    def relay(source, sink, connection, is_reply):
        with suppress(OSError):
            while (data := source.recv(2**16)) and not (is_reply and connection.is_doomed):
                if not is_reply and link.lose and link.lose in data:
                    connection.is_doomed, link.lose = True, None
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)
        source.close()

    def accept():
        with suppress(OSError):
            while True:
                near, _ = listener.accept()
                far, connection = socket.create_connection(("127.0.0.1", server.port)), SimpleNamespace(is_doomed=False)
                for ends, is_reply in (((near, far), False), ((far, near), True)):
                    threading.Thread(target=relay, args=(*ends, connection, is_reply), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    with listener:
        yield link
