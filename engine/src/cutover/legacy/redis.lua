-- KEYS: the records, then a counter hash and a set of holds for each item.
-- ARGV: the number of records, and for a write the change as JSON.
--
-- A hash has `on_hand:LOCATION` and `held:LOCATION`. A hold is `LOCATION:QUANTITY:NAME`, scored by
-- its expiry in microseconds. Numbers go to Redis as text: Lua would round them as it prints.

local records = tonumber(ARGV[1])
local time = redis.call('TIME')
local now = time[1] .. string.format('%06d', time[2])

local function quantity(hold)
  return string.match(hold, '^%d+:(%d+):')
end

local function count(counter, hold, sign)
  redis.call('HINCRBY', counter, 'held:' .. string.match(hold, '^%d+'), sign .. quantity(hold))
end

for at = records + 1, #KEYS, 2 do
  local counter, holds = KEYS[at], KEYS[at + 1]
  -- The holds of a counter that was deleted still count.
  if redis.call('EXISTS', counter) == 0 then
    for _, hold in ipairs(redis.call('ZRANGE', holds, 0, -1)) do count(counter, hold, '') end
  end
  local overdue = redis.call('ZRANGEBYSCORE', holds, '-inf', now)
  for _, hold in ipairs(overdue) do count(counter, hold, '-') end
  if #overdue > 0 then redis.call('ZREMRANGEBYSCORE', holds, '-inf', now) end
end

if not ARGV[2] then
  local values, counters = {}, {}
  for at = 1, records do values[at] = redis.call('GET', KEYS[at]) end
  for at = records + 1, #KEYS, 2 do counters[#counters + 1] = redis.call('HGETALL', KEYS[at]) end
  return {now, values, counters}
end

-- Redis undoes nothing, so every check comes before the first write.
local change = cjson.decode(ARGV[2])
for at, record in ipairs(change.records) do
  if (redis.call('GET', KEYS[at]) or cjson.null) ~= record.expected then return 0 end
end
for at, it in ipairs(change.counters) do
  local counter, holds = KEYS[records + 2 * at - 1], KEYS[records + 2 * at]
  local now_has = redis.call('HMGET', counter, 'on_hand:' .. it.location, 'held:' .. it.location)
  local on_hand = tonumber(now_has[1] or 0)
  local free = on_hand - tonumber(now_has[2] or 0)
  local free_after = free + it.delta
  for _, hold in ipairs(it.release) do
    if redis.call('ZSCORE', holds, hold) then free_after = free_after + quantity(hold) end
  end
  for _, hold in ipairs(it.hold) do free_after = free_after - quantity(hold[1]) end
  local fits = on_hand + it.delta >= math.min(on_hand, 0) and free_after >= math.min(free, 0)
  if not (fits or change.overdraw) then return 0 end
end

for at, record in ipairs(change.records) do
  if record.value == cjson.null then
    redis.call('DEL', KEYS[at])
  elseif record.keep_until == cjson.null then
    redis.call('SET', KEYS[at], record.value)
  else
    redis.call('SET', KEYS[at], record.value, 'PXAT', record.keep_until)
  end
end
for at, it in ipairs(change.counters) do
  local counter, holds = KEYS[records + 2 * at - 1], KEYS[records + 2 * at]
  redis.call('HINCRBY', counter, 'on_hand:' .. it.location, it.delta)
  for _, hold in ipairs(it.release) do
    if redis.call('ZREM', holds, hold) == 1 then count(counter, hold, '-') end
  end
  for _, hold in ipairs(it.hold) do
    if redis.call('ZADD', holds, hold[2], hold[1]) == 1 then count(counter, hold[1], '') end
  end
end
return 1
