-- Holds and settlements. The replica has already planned the call: this only checks that the hold still fits.
--
-- Keys, all under `tollgate:`. Money is in nano-dollars, and an empty cap is turned off.
--   run:ID           hash: a run's profile, limits and balance
--   period:PERIOD    hash: spent:SCOPE, reserved:SCOPE, topped_up:SCOPE
--   spend:MONTH      hash: turns:ROW, spent:ROW, where ROW is the JSON of [scope, workflow]
--   frozen           hash: the frozen scopes
--   leases           sorted set: replicas, by when their holds lapse
--   holds:REPLICA    hash: open holds, by number
--   lapsed:REPLICA   hash: holds that were charged in full, which a late settlement corrects

local call, P, OVERALL, WEEK = redis.call, 'tollgate:', '*', 7 * 86400
local request = cjson.decode(ARGV[1])
local ops = {}

local function text(number)
  return string.format('%d', number)
end

local clock = call('TIME')
local store_time = clock[1] * 1000 + math.floor(clock[2] / 1000)

local wrote = false
local function write(...)
  wrote = true
  return call(...)
end

-- The calls of a batch share counters, so each counter is written once.
local sums = {}

local function write_sums()
  for key, fields in pairs(sums) do
    for field, amount in pairs(fields) do
      if amount ~= 0 then write('HINCRBY', key, field, text(amount)) end
    end
  end
  sums = {}
end

local function add(key, field, amount)
  local fields = sums[key] or {}
  sums[key] = fields
  fields[field] = (fields[field] or 0) + amount
  -- Lua's numbers are exact only so far.
  if math.abs(fields[field]) > 2 ^ 52 then write_sums() end
end

-- Counters with what the batch has added. What is missing or empty is `absent`.
local function read(key, fields, absent)
  local values, added = call('HMGET', key, unpack(fields)), sums[key] or {}
  for i, field in ipairs(fields) do
    values[i] = (tonumber(values[i]) or absent[i] or 0) + (added[field] or 0)
  end
  return values
end

local function month_of(day)
  return string.sub(day, 1, 6) .. '00'
end

local function is_frozen(scope)
  local frozen = call('HMGET', P .. 'frozen', scope, OVERALL)
  return (frozen[1] or frozen[2]) and 1 or 0
end

local RUN_FIELDS = {
  'generation', 'max_turns', 'max_credits', 'scope_daily', 'scope_monthly', 'overall_daily', 'overall_monthly',
  'topped_up', 'turns', 'reserved_turns', 'spent', 'reserved', 'unbounded',
}
local RUN_ABSENT = { -1, -1, -1, -1, -1, -1, -1 }

-- {generation, frozen, max_turns, turns, reserved_turns, unbounded}, then {cap, spent, reserved} for the run, the
-- scope's day and month, and the overall day and month. A cap of -1 is turned off.
local function standing(id, scope, day)
  local run = read(P .. 'run:' .. id, RUN_FIELDS, RUN_ABSENT)
  local fields = {
    'topped_up:' .. scope, 'spent:' .. scope, 'reserved:' .. scope, 'topped_up:*', 'spent:*', 'reserved:*',
  }
  local today, month = read(P .. 'period:' .. day, fields, {}), read(P .. 'period:' .. month_of(day), fields, {})
  local result = { run[1], is_frozen(scope), run[2], run[9], run[10], run[13] }
  local function allow(cap, topped_up, spent, reserved)
    local last = #result
    result[last + 1], result[last + 2], result[last + 3] = cap < 0 and cap or cap + topped_up, spent, reserved
  end
  allow(run[3], run[8], run[11], run[12])
  allow(scope == '' and -1 or run[4], unpack(today, 1, 3))
  allow(scope == '' and -1 or run[5], unpack(month, 1, 3))
  allow(run[6], unpack(today, 4, 6))
  allow(run[7], unpack(month, 4, 6))
  return result
end

local function fits(now, generation, turn, credits, unbounded)
  if now[1] ~= generation or now[2] == 1 or (unbounded == 1 and now[6] > 0) then return false end
  if turn == 1 and now[3] >= 0 and now[4] + now[5] >= now[3] then return false end
  for i = 7, #now, 3 do
    local cap, spent, reserved = now[i], now[i + 1], now[i + 2]
    if cap >= 0 and (spent + reserved + credits > cap or (unbounded == 1 and spent >= cap)) then return false end
  end
  return true
end

-- A hold is {run, scope, day, spend row, turn, credits, unbounded}. `held` is 1 to open it, -1 to close it, or 0.
local function move(hold, held, turns, spent)
  local id, scope, day, row, turn, credits, unbounded = unpack(hold)
  local run, month = P .. 'run:' .. id, month_of(day)
  add(run, 'reserved_turns', held * turn)
  add(run, 'reserved', held * credits)
  add(run, 'unbounded', held * unbounded)
  add(run, 'turns', turns)
  add(run, 'spent', spent)
  for _, period in ipairs({ P .. 'period:' .. day, P .. 'period:' .. month }) do
    for _, owner in ipairs({ OVERALL, scope ~= '' and scope or nil }) do
      add(period, 'reserved:' .. owner, held * credits)
      add(period, 'spent:' .. owner, spent)
    end
  end
  add(P .. 'spend:' .. month, 'turns:' .. row, turns)
  add(P .. 'spend:' .. month, 'spent:' .. row, spent)
end

local own_holds, own_lapsed = P .. 'holds:' .. request.replica, P .. 'lapsed:' .. request.replica

function ops.standing(id, scope, day)
  return { 0, standing(id, scope, day) }
end

-- Answers whether it is held, and the standing from before.
function ops.hold(number, generation, ...)
  local hold = { ... }
  local before = standing(hold[1], hold[2], hold[3])
  if not fits(before, tonumber(generation), tonumber(hold[5]), tonumber(hold[6]), tonumber(hold[7])) then
    return { 0, before }
  end
  write('HSET', own_holds, number, cjson.encode(hold))
  move(hold, 1, 0, 0)
  return { 1, before }
end

local function take(key, number)
  local hold = call('HGET', key, number)
  if hold then write('HDEL', key, number) end
  return hold and cjson.decode(hold)
end

-- An empty charge means that the call was free. The hold is removed, so settling twice changes nothing.
function ops.settle(number, charge)
  local billed, spent = charge == '' and 0 or 1, tonumber(charge) or 0
  local hold = take(own_holds, number)
  if hold then
    move(hold, -1, billed * hold[5], spent)
  else
    hold = take(own_lapsed, number)
    if hold then move(hold, 0, (billed - 1) * hold[5], spent - hold[6]) end
  end
  return 0
end

local function charge_holds_of(replica)
  local open, lapsed = P .. 'holds:' .. replica, P .. 'lapsed:' .. replica
  local holds = call('HGETALL', open)
  for i = 1, #holds, 2 do
    local hold = cjson.decode(holds[i + 1])
    move(hold, -1, tonumber(hold[5]), tonumber(hold[6]))
    write('HSET', lapsed, holds[i], holds[i + 1])
  end
  call('EXPIRE', lapsed, WEEK)
  call('DEL', open)
  call('ZREM', P .. 'leases', replica)
end

function ops.charge_lapsed()
  for _, replica in ipairs(call('ZRANGEBYSCORE', P .. 'leases', '-inf', text(store_time))) do
    charge_holds_of(replica)
  end
  return 0
end

function ops.leave()
  charge_holds_of(request.replica)
  return 0
end
