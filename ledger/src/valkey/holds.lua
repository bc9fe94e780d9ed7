-- Holds and settlements. The replica has already planned the call: this only checks that the hold still fits.
--
--   run:ID           hash: a run's profile, limits and balance
--   period:PERIOD    hash: spent:OWNER, reserved:OWNER, topped_up:OWNER, for scopes, teams and shares
--   spend:MONTH      hash: turns:ROW, spent:ROW, where ROW is the JSON of [scope, workflow]
--   frozen           hash: the frozen scopes
--   rules            hash: the JSON of the caps of each login rule that the policy has now
--   scope_rules      hash: the JSON of the names of the rules that have let in a scope's runs
--   leases           sorted set: replicas, by when their holds lapse
--   holds:REPLICA    hash: open holds, by number
--   lapsed:REPLICA   hash: holds that were charged in full, which a late settlement corrects
--   rate:ID          when the run's rate limit has its whole burst again

-- Whose operations are running. Another replica's run while its writes are being replayed.
local replica, replaying = request.replica, false

local function team_scope(team)
  return team and team ~= '' and 'team:' .. team or ''
end

-- Counts what one login rule's runs have spent of a scope. It must agree with `share_id` in scopes.rs.
local function share_id(scope, login)
  return scope ~= '' and login and login ~= '' and 'rule:' .. #login .. ':' .. login .. scope or ''
end

local function is_frozen(scope, team)
  local frozen = call('HMGET', P .. 'frozen', scope, team_scope(team), OVERALL)
  return (frozen[1] or frozen[2] or frozen[3]) and true or false
end

local rules_of = {}

local function current_rules(scope)
  if not rules_of[scope] then
    rules_of[scope] = {}
    for _, rule in ipairs(cjson.decode(call('HGET', P .. 'scope_rules', scope) or '[]')) do
      if call('HEXISTS', P .. 'rules', rule) == 1 then table.insert(rules_of[scope], rule) end
    end
  end
  return rules_of[scope]
end

local RUN_FIELDS = {
  'generation', 'login', 'team', 'max_turns', 'max_credits', 'topped_up', 'topped_up_turns', 'turns', 'reserved_turns',
  'spent', 'reserved', 'unbounded', 'scope_daily', 'scope_monthly', 'team_daily', 'team_monthly', 'overall_daily',
  'overall_monthly',
}

-- A cap of -1 is turned off.
local function raised(cap, topped_up)
  return tonumber(cap) and tonumber(cap) + count(topped_up) or -1
end

local function allowance(cap, topped_up, spent, reserved)
  return { cap = raised(cap, topped_up), spent = count(spent), reserved = count(reserved) }
end

local UNCAPPED = allowance()

-- An owner's use of a period. Without a cap it does not matter, so it is not read.
local function use_of(owner, period, cap)
  if owner == '' or not tonumber(cap) then return UNCAPPED end
  local topped_up, spent, reserved = 'topped_up:' .. owner, 'spent:' .. owner, 'reserved:' .. owner
  local totals = read(P .. 'period:' .. period, { topped_up, spent, reserved })
  return allowance(cap, totals[topped_up], totals[spent], totals[reserved])
end

-- A rule's cap counts all that the scope has spent, but for what belongs to another rule of the policy.
local function use_by_rule(scope, login, period, cap)
  local own = use_of(scope, period, cap)
  -- A rule that the policy lacks may be another's old or new name.
  local rules = own ~= UNCAPPED and current_rules(scope) or {}
  for _, rule in ipairs(contains(rules, login) and rules or {}) do
    if rule ~= login then
      local other = use_of(share_id(scope, rule), period, 0)
      own.spent, own.reserved = own.spent - other.spent, own.reserved - other.reserved
    end
  end
  return own
end

-- Every limit that a call is under. `StoredStanding` in standing.rs reads it.
local function standing(id, scope, day)
  local run, month = read(run_key(id), RUN_FIELDS), month_of(day)
  local team = team_scope(run.team)
  return {
    generation = tonumber(run.generation) or -1,
    frozen = is_frozen(scope, run.team),
    max_turns = raised(run.max_turns, run.topped_up_turns),
    turns = count(run.turns),
    reserved_turns = count(run.reserved_turns),
    unbounded = count(run.unbounded) > 0,
    allowances = {
      run = allowance(run.max_credits, run.topped_up, run.spent, run.reserved),
      scope_daily = use_by_rule(scope, run.login, day, run.scope_daily),
      scope_monthly = use_by_rule(scope, run.login, month, run.scope_monthly),
      team_daily = use_of(team, day, run.team_daily),
      team_monthly = use_of(team, month, run.team_monthly),
      overall_daily = use_of(OVERALL, day, run.overall_daily),
      overall_monthly = use_of(OVERALL, month, run.overall_monthly),
    },
  }, run
end

-- cjson would round these numbers to 14 digits.
local function encode_standing(now, held)
  local json = string.format(
    '{"held":%s,"generation":%d,"frozen":%s,"max_turns":%d,"turns":%d,"reserved_turns":%d,"unbounded":%s',
    tostring(held), now.generation, tostring(now.frozen), now.max_turns, now.turns, now.reserved_turns,
    tostring(now.unbounded))
  for name, use in pairs(now.allowances) do
    if use ~= UNCAPPED then
      json = json .. string.format(',"%s":{"cap":%d,"spent":%d,"reserved":%d}', name, use.cap, use.spent, use.reserved)
    end
  end
  return json .. '}'
end

local function fits(now, generation, hold)
  if now.generation ~= generation or now.frozen or (hold.unbounded == 1 and now.unbounded) then return false end
  if hold.turn == 1 and now.max_turns >= 0 and now.turns + now.reserved_turns >= now.max_turns then return false end
  for _, use in pairs(now.allowances) do
    local is_over = use.spent + use.reserved + hold.credits > use.cap or (hold.unbounded == 1 and use.spent >= use.cap)
    if use.cap >= 0 and is_over then return false end
  end
  return true
end

-- A hold is stored as a list of these arguments. One of format 1 has no team and no login.
local function hold_of(run, scope, day, row, turn, credits, unbounded, team, login)
  return {
    run = run, scope = scope, day = day, row = row, team = team or '', login = login or '',
    turn = tonumber(turn), credits = tonumber(credits), unbounded = tonumber(unbounded),
  }
end

-- `held` is 1 to open the hold, -1 to close it, or 0.
local function move(hold, held, turns, spent)
  local run, month = run_key(hold.run), month_of(hold.day)
  if hold.run ~= '' then
    add(run, 'reserved_turns', held * hold.turn)
    add(run, 'reserved', held * hold.credits)
    add(run, 'unbounded', held * hold.unbounded)
    add(run, 'turns', turns)
    add(run, 'spent', spent)
  end
  local today, this_month = P .. 'period:' .. hold.day, P .. 'period:' .. month
  for _, owner in ipairs({ OVERALL, hold.scope, team_scope(hold.team), share_id(hold.scope, hold.login) }) do
    if owner ~= '' then
      add(today, 'reserved:' .. owner, held * hold.credits)
      add(this_month, 'reserved:' .. owner, held * hold.credits)
      add(today, 'spent:' .. owner, spent)
      add(this_month, 'spent:' .. owner, spent)
    end
  end
  add(P .. 'spend:' .. month, 'turns:' .. hold.row, turns)
  add(P .. 'spend:' .. month, 'spent:' .. hold.row, spent)
end

local function note_usage(hold, provider, model, usage)
  add_history(hold.day, '[' .. hold.row .. ',' .. string.sub(cjson.encode({ hold.team, { provider, model } }), 2), usage)
end

-- Nothing is known of a lapsed call but its hold. `sign` is -1 to take that entry back.
local function note_lapsed(hold, sign)
  note_usage(hold, '', '', { sign * hold.turn, 0, 0, 0, 0, sign * hold.credits, sign * hold.credits })
end

function ops.standing(id, scope, day)
  return encode_standing(standing(id, scope, day), false)
end

-- Answers whether it is held, and the standing from before. A replayed hold was granted once, so it is not checked.
function ops.hold(number, generation, id, scope, day, row, turn, credits, unbounded, team, login)
  local before, run = standing(id, scope, day)
  if not replaying then team, login = run.team or '', run.login or '' end
  local fields = { run.generation and id or '', scope, day, row, turn, credits, unbounded, team or '', login or '' }
  if fields[8] ~= '' or fields[9] ~= '' then decided = { team, login } end
  local hold = hold_of(unpack(fields))
  local held = replaying or fits(before, tonumber(generation), hold)
  if held then
    write('HSET', P .. 'holds:' .. replica, number, cjson.encode(fields))
    move(hold, 1, 0, 0)
  end
  return encode_standing(before, held)
end

local function take(key, number)
  local hold = call('HGET', key, number)
  if hold then call('HDEL', key, number) end
  return hold and hold_of(unpack(cjson.decode(hold)))
end

-- A call with no charge was free. The hold is removed, so settling twice changes nothing.
function ops.settle(number, charge, provider, model, input, cache_read, cache_write, output, estimated, missed_cache)
  -- Even a repeat counts as a write, since the replica never had an answer to the first.
  wrote = true
  local billed, spent = charge and 1 or 0, count(charge)
  local hold = take(P .. 'holds:' .. replica, number)
  if hold then
    move(hold, -1, billed * hold.turn, spent)
  else
    hold = take(P .. 'lapsed:' .. replica, number)
    if not hold then return 0 end
    move(hold, 0, (billed - 1) * hold.turn, spent - hold.credits)
    note_lapsed(hold, -1)
  end
  if charge then
    note_usage(hold, provider, model,
      { hold.turn, count(input), count(cache_read), count(cache_write), count(output), spent, count(estimated) })
  end
  if hold.run ~= '' and missed_cache == 'true' then call('HINCRBY', run_key(hold.run), 'cache_misses', 1) end
  if hold.run ~= '' and missed_cache == 'false' then call('HSET', run_key(hold.run), 'cache_misses', 0) end
  return 0
end

-- Counts a request against the run's rate, which allows a minute's worth at once. Answers how long it must wait.
local function wait_for_rate(id, per_minute)
  local full_at = math.max(count(call('GET', P .. 'rate:' .. id)), store_time) + 60000 / per_minute
  if full_at > store_time + 60000.01 then return math.ceil(full_at - store_time - 60000) end
  call('SET', P .. 'rate:' .. id, string.format('%.3f', full_at), 'PX', 61000)
  return 0
end

function ops.catch_up(id, scope, day, per_minute)
  local run = read(run_key(id), { 'cache_misses', 'notices' })
  local wait = per_minute ~= '' and wait_for_rate(id, tonumber(per_minute)) or 0
  return { ops.standing(id, scope, day), wait, count(run.cache_misses), run.notices or '' }
end

-- Notices are kept one to a line.
function ops.share_notice(id, notice)
  local run = read(run_key(id), { 'generation', 'notices' })
  local notices = run.notices or ''
  if run.generation and #notices < 16384 and not string.find(notices, notice, 1, true) then
    write('HSET', run_key(id), 'notices', notices .. notice .. '\n')
  end
  return 0
end

local function charge_holds_of(silent)
  local open, lapsed = P .. 'holds:' .. silent, P .. 'lapsed:' .. silent
  local holds = call('HGETALL', open)
  for i = 1, #holds, 2 do
    local hold = hold_of(unpack(cjson.decode(holds[i + 1])))
    move(hold, -1, hold.turn, hold.credits)
    note_lapsed(hold, 1)
    if hold.run ~= '' then note_change(hold.run) end
    call('HSET', lapsed, holds[i], holds[i + 1])
  end
  call('EXPIRE', lapsed, WEEK)
  call('DEL', open)
  call('ZREM', P .. 'leases', silent)
  -- If a fail-over loses this, it brings the lease back too, and that lapses again.
  wrote = false
end

function ops.charge_lapsed()
  for _, silent in ipairs(call('ZRANGEBYSCORE', P .. 'leases', '-inf', text(store_time))) do charge_holds_of(silent) end
  return 0
end

function ops.leave()
  charge_holds_of(replica)
  return 0
end

