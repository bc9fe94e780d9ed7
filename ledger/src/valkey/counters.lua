-- The script is these files in order: counters, holds, runs, activity, recovery, batch. All keys are under `tollgate:`.
-- Money is in nano-dollars, times are in milliseconds, and an empty cap is turned off.
--
-- The calls of a batch share counters, so each counter is added up here and written once.
--
--   history:DAY   hash: the numbers of USAGE, by the JSON of [[scope, workflow], team, [provider, model]]
--   additions:ID  the number of the last addition to details or tallies that came over a replica's link
--   changes       sorted set: runs, by the number of their latest change, which `changes` in `meta` counts

local call, P, OVERALL, DAY = redis.call, 'tollgate:', '*', 86400
local WEEK = 7 * DAY
local request = cjson.decode(ARGV[1])
local ops = {}

local function text(number)
  return string.format('%d', number)
end

local clock = call('TIME')
local store_time = clock[1] * 1000 + math.floor(clock[2] / 1000)

-- Whether the current operation has changed anything that a fail-over must not lose.
local wrote = false
-- What the current operation has decided from the store's state. A replay gets it as further arguments.
local decided
local function write(...)
  wrote = true
  return call(...)
end

-- Whether an addition has run before. Each link numbers its own in order.
local function is_repeat(link, number)
  local key = P .. 'additions:' .. link
  local last = tonumber(call('GET', key) or 0)
  write('SET', key, text(math.max(last, tonumber(number))), 'EX', WEEK)
  return tonumber(number) <= last
end

local sums, history = {}, {}

-- Turns; input, cache-read, cache-write and output tokens; what was spent; and how much of that is an estimate.
local USAGE = '%d %d %d %d %d %d %d'

local function write_history(key, row, usage)
  local stored = call('HGET', key, row)
  if not stored and call('HLEN', key) >= request.history_rows then
    local names = cjson.decode(row)
    row = cjson.encode({ { names[1][1], '(others)' }, names[2], { '(others)', '(others)' } })
    stored = call('HGET', key, row)
  end
  local i = 0
  for number in string.gmatch(stored or '', '%S+') do
    i = i + 1
    usage[i] = usage[i] + tonumber(number)
  end
  call('HSET', key, row, string.format(USAGE, unpack(usage)))
  if not stored then call('EXPIRE', key, request.history_days * DAY) end
end

local function write_sums()
  for key, fields in pairs(sums) do
    for field, amount in pairs(fields) do
      if amount ~= 0 then call('HINCRBY', key, field, text(amount)) end
    end
  end
  for day, rows in pairs(history) do
    for row, usage in pairs(rows) do write_history(P .. 'history:' .. day, row, usage) end
  end
  sums, history = {}, {}
end

local function add(key, field, amount)
  if amount == 0 then return end
  local fields = sums[key] or {}
  sums[key], wrote = fields, true
  fields[field] = (fields[field] or 0) + amount
  -- Lua's numbers are exact only so far.
  if math.abs(fields[field]) > 2 ^ 52 then write_sums() end
end

local function add_history(day, row, usage)
  local rows = history[day] or {}
  history[day] = rows
  for i, amount in ipairs(rows[row] or {}) do usage[i] = usage[i] + amount end
  rows[row] = usage
end

-- The fields of a hash by name, with what the batch has added to them. One that is missing is false.
local function read(key, fields)
  local values, added, named = call('HMGET', key, unpack(fields)), sums[key] or {}, {}
  for i, field in ipairs(fields) do
    named[field] = added[field] and (tonumber(values[i]) or 0) + added[field] or values[i]
  end
  return named
end

local function count(value)
  return tonumber(value) or 0
end

local function contains(list, wanted)
  for _, item in ipairs(list) do
    if item == wanted then return true end
  end
  return false
end

local function month_of(day)
  return string.sub(day, 1, 6) .. '00'
end

local function run_key(id)
  return P .. 'run:' .. id
end

local function note_change(id)
  call('ZADD', P .. 'changes', call('HINCRBY', P .. 'meta', 'changes', 1), id)
end

