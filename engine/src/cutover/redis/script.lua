-- KEYS: the records, a counter hash and a set of holds for each item, then those that `call` names.
-- ARGV: `call` as JSON, and for a write the change as JSON. A nil reply means "call again".
--
-- A hash has `on_hand:LOCATION` and `held:LOCATION`. A hold is `LOCATION:QUANTITY:NAME`, scored by
-- its expiry in microseconds. Numbers go to Redis as text: Lua would round them as it prints.

local call = cjson.decode(ARGV[1])
local records, last_item_key = call.records, call.records + 2 * call.items
local time = redis.call('TIME')
local now = time[1] .. string.format('%06d', time[2])
-- Redis serves no one else during a script. This many holds take it a few milliseconds.
local budget = 1000

local function text(number)
  return string.format('%.0f', number)
end

local function quantity(hold)
  return string.match(hold, '^%d+:(%d+):')
end

local function count(counter, hold, sign)
  redis.call('HINCRBY', counter, 'held:' .. string.match(hold, '^%d+'), sign .. quantity(hold))
end

local function figures(counter, location)
  local found = redis.call('HMGET', counter, 'on_hand:' .. location, 'held:' .. location)
  return tonumber(found[1]), tonumber(found[2] or 0)
end

-- A server that has restarted, or taken over from another, may have less than was acknowledged.
local function break_seal_after_restart(seal, last_run)
  local run = string.match(redis.call('INFO', 'server'), 'run_id:(%x+)')
  if redis.call('GET', last_run) ~= run then
    redis.call('DEL', seal)
    redis.call('SET', last_run, run)
  end
end

-- The holds of a counter that was deleted still count. Gives whether all are counted.
local function recount(counter, holds)
  local from = redis.call('EXISTS', counter) == 0 and 0 or redis.call('HGET', counter, 'recounted')
  if not from then return true end
  local some = redis.call('ZRANGE', holds, from, from + budget - 1)
  for _, hold in ipairs(some) do count(counter, hold, '') end
  budget = budget - #some
  if budget == 0 then
    redis.call('HSET', counter, 'recounted', text(from + #some))
    return false
  end
  redis.call('HDEL', counter, 'recounted')
  return true
end

-- Gives whether no overdue hold is left.
local function expire(counter, holds)
  local overdue = redis.call('ZRANGEBYSCORE', holds, '-inf', now, 'LIMIT', 0, budget)
  for _, hold in ipairs(overdue) do count(counter, hold, '-') end
  if #overdue > 0 then redis.call('ZREMRANGEBYRANK', holds, 0, #overdue - 1) end
  budget = budget - #overdue
  return budget > 0
end

local function for_each_item(step)
  for at = records + 1, last_item_key, 2 do
    if not step(KEYS[at], KEYS[at + 1]) then return false end
  end
  return true
end

-- One of the application's own counters, which has the units for sale.
local function for_sale(it)
  local key = KEYS[it.key]
  local value
  if it.field then value = redis.call('HGET', key, it.field) else value = redis.call('GET', key) end
  if value and not string.match(value, '^%-?%d+$') then
    error({err = 'ERR the counter ' .. key .. ' is not a whole number'})
  end
  return tonumber(value)
end

local function load_from_layout(it)
  local units, on_hand, held = for_sale(it), figures(KEYS[it.counter], it.location)
  if (units or on_hand) and on_hand ~= (units or 0) + held then
    redis.call('HSET', KEYS[it.counter], 'on_hand:' .. it.location, text((units or 0) + held))
  end
end

local function save_to_layout(it)
  local on_hand, held = figures(KEYS[it.counter], it.location)
  local more = on_hand and on_hand - held - (for_sale(it) or 0) or 0
  if more ~= 0 and it.field then
    redis.call('HINCRBY', KEYS[it.key], it.field, text(more))
  elseif more ~= 0 then
    redis.call('INCRBY', KEYS[it.key], text(more))
  end
end

local function read()
  local values, counters = {}, {}
  for at = 1, records do values[at] = redis.call('GET', KEYS[at]) end
  for at = records + 1, last_item_key, 2 do
    counters[#counters + 1] = redis.call('HGETALL', KEYS[at])
  end
  return {now, values, counters}
end

local function fits(it, counter, holds)
  local on_hand, held = figures(counter, it.location)
  on_hand = on_hand or 0
  local free = on_hand - held
  local free_after = free + it.delta
  for _, hold in ipairs(it.release) do
    if redis.call('ZSCORE', holds, hold) then free_after = free_after + quantity(hold) end
  end
  for _, hold in ipairs(it.hold) do free_after = free_after - quantity(hold[1]) end
  return on_hand + it.delta >= math.min(on_hand, 0) and free_after >= math.min(free, 0)
end

-- Redis undoes nothing, so every check comes before the first change.
local function write(change)
  for at, record in ipairs(change.records) do
    if (redis.call('GET', KEYS[at]) or cjson.null) ~= record.expected then return 0 end
  end
  for at, it in ipairs(change.counters) do
    local counter, holds = KEYS[records + 2 * at - 1], KEYS[records + 2 * at]
    if not (change.overdraw or fits(it, counter, holds)) then return 0 end
  end

  for at, record in ipairs(change.records) do
    if record.value == cjson.null then
      redis.call('DEL', KEYS[at])
    elseif record.keep_until ~= cjson.null then
      redis.call('SET', KEYS[at], record.value, 'PXAT', record.keep_until)
    elseif record.value ~= record.expected then
      redis.call('SET', KEYS[at], record.value)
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
end

if call.seal then break_seal_after_restart(KEYS[call.seal], KEYS[call.last_run]) end
if not for_each_item(recount) then return false end
for _, it in ipairs(call.layout) do load_from_layout(it) end
local reply = for_each_item(expire) and (ARGV[2] and write(cjson.decode(ARGV[2])) or read())
for _, it in ipairs(call.layout) do save_to_layout(it) end
return reply
