"""The Lua that makes the Redis store's operations atomic.

A script with a shebang is refused whole when Redis is out of memory, unless its flags allow that. Lua does not roll
back, so the scripts check first and write last.
"""

_TASK = """
local record, examples, features, order, state, index, expiring = unpack(KEYS)
local function field(name) return redis.call('HGET', record, name) or '' end
local function apply_expiry()
    local at = field('expires')
    for _, key in ipairs({examples, features, order, state, record}) do
        if at == '' then redis.call('PERSIST', key) else redis.call('PEXPIREAT', key, at) end
    end
end
"""
COMMIT = f"""#!lua{_TASK}
local task, expected, json, revision, expires, deletions = unpack(ARGV, 1, 6)
if field('revision') .. field('expires') ~= expected then return 0 end
if expected == '' then redis.call('DEL', examples, features, order) end
if field('revision') ~= revision then redis.call('DEL', state) end
redis.call('HSET', record, 'json', json, 'revision', revision, 'expires', expires)
redis.call('ZADD', index, 0, task)
if expires == '' then redis.call('ZREM', expiring, task) else redis.call('ZADD', expiring, expires, task) end
for i = 7, 6 + deletions do
    redis.call('HDEL', examples, ARGV[i])
    redis.call('HDEL', features, ARGV[i])
    redis.call('ZREM', order, ARGV[i])
end
for i = 7 + deletions, #ARGV, 3 do
    redis.call('HSET', examples, ARGV[i], ARGV[i + 1])
    redis.call('HSET', features, ARGV[i], ARGV[i + 2])
    redis.call('ZADD', order, 0, ARGV[i])
end
apply_expiry()
return 1
"""
SAVE_DERIVED = f"""#!lua{_TASK}
if field('revision') ~= ARGV[1] then return 0 end
redis.call('SET', state, ARGV[2])
for i = 3, #ARGV, 2 do redis.call('HSET', features, ARGV[i], ARGV[i + 1]) end
apply_expiry()
return 1
"""
DELETE = f"""#!lua flags=allow-oom{_TASK}
redis.call('ZREM', index, ARGV[1])
redis.call('ZREM', expiring, ARGV[1])
redis.call('DEL', examples, features, order, state)
return redis.call('DEL', record)
"""
PAGE = f"""#!lua flags=no-writes{_TASK}
local rows = {{}}
for i, id in ipairs(redis.call('ZRANGE', order, '(' .. ARGV[1], '+', 'BYLEX', 'LIMIT', 0, ARGV[2])) do
    rows[i] = {{id, redis.call('HGET', examples, id)}}
end
return rows
"""
SIZE = f"""#!lua flags=no-writes{_TASK}
local size = 0
for _, id in ipairs(redis.call('HKEYS', examples)) do size = size + redis.call('HSTRLEN', examples, id) end
return size
"""
RECORDS_OR_UNLIST = """#!lua flags=allow-oom
local index, expiring, found = KEYS[1], KEYS[2], {}
for i, task in ipairs(ARGV) do
    found[i] = redis.call('HGET', KEYS[i + 2], 'json') or ''
    if found[i] == '' then redis.call('ZREM', index, task) end
    if redis.call('PTTL', KEYS[i + 2]) < 0 then redis.call('ZREM', expiring, task) end
end
return found
"""
"""Redis expires a task's keys but not its place in the index, so reading its record clears that."""
CAN_WRITE = "#!lua\nreturn 1"
"""Redis refuses any script that might write when it is full, read-only or unable to persist."""
