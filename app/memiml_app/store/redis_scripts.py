"""The Lua that makes the Redis store's operations atomic.

A script with a shebang is refused whole when Redis is out of memory, unless its flags allow that. So is any MULTI,
which is why reads are scripts too. Lua does not roll back, so the scripts check first and write last.

Wherever users' text is dropped a script calls HDEL or UNLINK, and `redis_upkeep` counts those calls.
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
_COMMIT = f"""{_TASK}
local task, expected, json, revision, expires, deletions = unpack(ARGV, 1, 6)
if field('revision') .. field('expires') ~= expected then return 0 end
if expected == '' and redis.call('EXISTS', examples, features, order) > 0 then
    redis.call('UNLINK', examples, features, order)
end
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
    if redis.call('ZADD', order, 0, ARGV[i]) == 0 then redis.call('HDEL', examples, ARGV[i]) end
    redis.call('HSET', examples, ARGV[i], ARGV[i + 1])
    redis.call('HSET', features, ARGV[i], ARGV[i + 2])
end
apply_expiry()
return 1
"""
COMMIT = f"#!lua{_COMMIT}"
COMMIT_DELETIONS = f"#!lua flags=allow-oom{_COMMIT}"
SAVE_DERIVED = f"""#!lua{_TASK}
if field('revision') ~= ARGV[1] then return 0 end
redis.call('SET', state, ARGV[2])
for i = 3, #ARGV, 2 do redis.call('HSET', features, ARGV[i], ARGV[i + 1]) end
apply_expiry()
return 1
"""
DELETE = f"""#!lua flags=allow-oom{_TASK}
if ARGV[2] ~= '' and field('revision') ~= ARGV[2] then return 0 end
redis.call('ZREM', index, ARGV[1])
redis.call('ZREM', expiring, ARGV[1])
local existed = redis.call('EXISTS', record)
if existed == 1 then redis.call('UNLINK', record, examples, features, order, state) end
return existed
"""
PAGE = f"""#!lua flags=no-writes{_TASK}
local after, limit, room, with_features = ARGV[1], ARGV[2], tonumber(ARGV[3]), ARGV[4] == '1'
local rows = {{}}
for i, id in ipairs(redis.call('ZRANGE', order, '(' .. after, '+', 'BYLEX', 'LIMIT', 0, limit)) do
    rows[i] = {{id, redis.call('HGET', examples, id), with_features and redis.call('HGET', features, id) or ''}}
    room = room - #rows[i][2] - #rows[i][3]
    if room <= 0 and i > 1 then break end
end
return {{field('json'), rows, room > 0 and #rows < tonumber(limit) and 1 or 0}}
"""
"""The record, the next rows, and 1 if those are sure to be the last."""
LOOKUP = f"""#!lua flags=no-writes{_TASK}
local rows = {{}}
for _, id in ipairs(ARGV) do
    local example = redis.call('HGET', examples, id)
    if example then rows[#rows + 1] = {{id, example, redis.call('HGET', features, id) or ''}} end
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
    local record = KEYS[5 * i - 2]
    found[i] = redis.call('HGET', record, 'json') or ''
    if found[i] == '' then
        redis.call('ZREM', index, task)
        redis.call('UNLINK', unpack(KEYS, 5 * i - 2, 5 * i + 2))
    end
    if redis.call('PTTL', record) < 0 then redis.call('ZREM', expiring, task) end
end
return found
"""
"""Redis frees expired keys only when it comes across them, and never a task's place in the index. This does both."""
CAN_WRITE = "#!lua\nreturn 1"
"""Redis refuses any script that might write when it is full, read-only or unable to persist."""
