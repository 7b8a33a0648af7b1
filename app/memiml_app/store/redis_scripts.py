"""The Lua that makes the Redis store's operations atomic.

A script with a shebang is refused whole when Redis is out of memory, unless its flags allow that. So is any MULTI,
which is why reads are scripts too. Lua does not roll back, so the scripts check first and write last.

Wherever users' text is dropped a script calls HDEL or UNLINK, and `redis_upkeep` counts those calls.
"""

_TASK = """
local record, examples, features, order, state, index, expiring = unpack(KEYS)
local function field(name) return redis.call('HGET', record, name) or '' end
local function version(key)
    return (redis.call('HGET', key, 'revision') or '') .. (redis.call('HGET', key, 'expires') or '')
end
local function apply_expiry()
    local at = field('expires')
    for _, key in ipairs({examples, features, order, state, record}) do
        if at == '' then redis.call('PERSIST', key) else redis.call('PEXPIREAT', key, at) end
    end
end
"""
_SIZE = """
local function size()
    if field('sized') ~= '' and field('sized') == field('revision') then return tonumber(field('size')) end
    local sum = 0
    for _, id in ipairs(redis.call('HKEYS', examples)) do sum = sum + redis.call('HSTRLEN', examples, id) end
    return sum
end
"""
"""The examples' bytes. A commit notes them with its revision, since release 0.2.0 changes a task and notes nothing."""
_ROWS = """
local function write_rows(examples, features, order, first, deletions)
    local growth = 0
    for i = first, first + deletions - 1 do
        growth = growth - redis.call('HSTRLEN', examples, ARGV[i])
        redis.call('HDEL', examples, ARGV[i])
        redis.call('HDEL', features, ARGV[i])
        redis.call('ZREM', order, ARGV[i])
    end
    for i = first + deletions, #ARGV, 3 do
        growth = growth + #ARGV[i + 1] - redis.call('HSTRLEN', examples, ARGV[i])
        if redis.call('ZADD', order, 0, ARGV[i]) == 0 then redis.call('HDEL', examples, ARGV[i]) end
        redis.call('HSET', examples, ARGV[i], ARGV[i + 1])
        redis.call('HSET', features, ARGV[i], ARGV[i + 2])
    end
    return growth
end
"""
"""From `first` on, the arguments are the ids to delete, then each row's id, example and features."""
_RECORD = f"""{_TASK}{_SIZE}
local task, expected, json, revision, expires = unpack(ARGV, 1, 5)
if version(record) ~= expected then return 0 end
local function write_record(bytes)
    if field('revision') ~= revision then redis.call('DEL', state) end
    redis.call('HSET', record, 'json', json, 'revision', revision, 'expires', expires, 'size', bytes, 'sized', revision)
    redis.call('ZADD', index, 0, task)
    if expires == '' then redis.call('ZREM', expiring, task) else redis.call('ZADD', expiring, expires, task) end
    apply_expiry()
    return 1
end
"""
_COMMIT = f"""{_RECORD}{_ROWS}
if expected == '' and redis.call('EXISTS', examples, features, order) > 0 then
    redis.call('UNLINK', examples, features, order)
end
local before = size()
return write_record(before + write_rows(examples, features, order, 7, tonumber(ARGV[6])))
"""
COMMIT = f"#!lua{_COMMIT}"
COMMIT_DELETIONS = f"#!lua flags=allow-oom{_COMMIT}"

# A draft is a version of a task's record and rows, under four more keys. It is built or read a page at a time, between
# which Redis serves others. It expires unless its user keeps it, so a process that dies leaves no text behind.
DRAFT_SECONDS = 15
DRAFT_LOST = -1
_DRAFT = f"""
local draft = {{unpack(KEYS, 8, 11)}}
local function keep_draft()
    for _, key in ipairs(draft) do redis.call('EXPIRE', key, {DRAFT_SECONDS}) end
end
local function has_pages(count) return redis.call('HGET', draft[1], 'pages') == count end
"""
START_DRAFT = f"""#!lua{_TASK}{_DRAFT}
redis.call('HSET', draft[1], 'pages', 0, 'size', 0)
keep_draft()
return redis.call('ZRANGE', order, 0, -1)
"""
"""An empty draft. Returns the task's ids."""
COPY_TO_DRAFT = f"""#!lua flags=allow-oom{_DRAFT}
for i, key in ipairs(draft) do redis.call('COPY', KEYS[i], key) end
keep_draft()
"""
KEEP_DRAFT = f"#!lua flags=allow-oom{_DRAFT}keep_draft()"
DROP_DRAFT = f"#!lua flags=allow-oom{_DRAFT}redis.call('UNLINK', unpack(draft))"
_NEXT_PAGE = f"""#!lua{_TASK}{_DRAFT}
if not has_pages(ARGV[2]) then return {DRAFT_LOST} end
if version(record) ~= ARGV[1] then return 0 end
redis.call('HINCRBY', draft[1], 'pages', 1)
"""
WRITE_DRAFT = f"""{_NEXT_PAGE}{_ROWS}
redis.call('HINCRBY', draft[1], 'size', write_rows(draft[2], draft[3], draft[4], 3, 0))
keep_draft()
return 1
"""
CARRY_TO_DRAFT = f"""{_NEXT_PAGE}
local room, count = tonumber(ARGV[3]), 0
while room > 0 and count < #ARGV - 3 do
    local id = ARGV[4 + count]
    local example, blob = redis.call('HGET', examples, id), redis.call('HGET', features, id) or ''
    redis.call('HSET', draft[2], id, example)
    redis.call('HSET', draft[3], id, blob)
    redis.call('ZADD', draft[4], 0, id)
    redis.call('HINCRBY', draft[1], 'size', #example)
    room, count = room - #example - #blob, count + 1
end
keep_draft()
return count
"""
"""Copies a page of the rows that stay as they are. Returns how many of the ids it got through."""
COMMIT_DRAFT = f"""#!lua flags=allow-oom{_RECORD}{_DRAFT}
if not has_pages(ARGV[6]) then return {DRAFT_LOST} end
local bytes = redis.call('HGET', draft[1], 'size')
redis.call('UNLINK', draft[1], examples, features, order)
for i = 2, 4 do redis.call('RENAME', draft[i], KEYS[i]) end
return write_record(bytes)
"""
SAVE_FEATURES = f"""#!lua{_TASK}
if field('revision') ~= ARGV[1] then return 0 end
for i = 2, #ARGV, 2 do redis.call('HSET', features, ARGV[i], ARGV[i + 1]) end
apply_expiry()
return 1
"""
SAVE_STATE = f"""#!lua{_TASK}
if field('revision') ~= ARGV[1] then return 0 end
if ARGV[2] ~= '' then
    redis.call('SET', state, ARGV[2])
    apply_expiry()
end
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
local rows, room = {{}}, tonumber(ARGV[1])
for i = 2, #ARGV do
    local example = redis.call('HGET', examples, ARGV[i])
    if example then
        rows[#rows + 1] = {{ARGV[i], example, redis.call('HGET', features, ARGV[i]) or ''}}
        room = room - #example - #rows[#rows][3]
        if room <= 0 then return {{i - 1, rows}} end
    end
end
return {{#ARGV - 1, rows}}
"""
"""How many of the ids it got through, and the rows that it found."""
SIZE = f"#!lua flags=no-writes{_TASK}{_SIZE}return size()"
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
