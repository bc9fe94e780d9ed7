-- Runs, tokens and scopes. Times are in milliseconds, by the replicas' clock.
--
--   keys                  hash: the run that each key finds
--   token:HASH            the JSON of [run, generation, expiry]
--   runs:SCOPE            sorted set: runs by number; `runs:*` has them all
--   live:SCOPE            likewise, those with a token that works
--   expiries              sorted set: all runs, by when their last token ends
--   live_expiries         likewise, the live ones
--   claims:ID             what a live run's login proved
--   details:ID            hash: what a run has done, as `detail_fields` in layout.rs writes it
--   scopes                hash: the JSON of each scope's name, caps and team

local function record(id)
  write_sums()
  local profile, scope, team = unpack(call('HMGET', run_key(id), 'profile', 'scope', 'team'))
  if not profile then return false end
  local fields = call('HGETALL', run_key(id))
  table.insert(fields, 'frozen')
  table.insert(fields, is_frozen(scope, team) and '1' or '0')
  return fields
end
ops.run = record

local function index(name, id, scope, number)
  for _, owner in ipairs({ OVERALL, scope ~= '' and scope or nil }) do
    if number then call('ZADD', P .. name .. owner, number, id) else call('ZREM', P .. name .. owner, id) end
  end
end

local function retire(id)
  index('live:', id, call('HGET', run_key(id), 'scope') or '')
  call('ZREM', P .. 'live_expiries', id)
  call('DEL', P .. 'claims:' .. id)
end

function ops.retire_expired(now)
  for _, id in ipairs(call('ZRANGEBYSCORE', P .. 'live_expiries', '-inf', now)) do retire(id) end
  return 0
end

local function set_expiry(id, time)
  write('HSET', run_key(id), 'expires_at', time)
  call('ZADD', P .. 'expiries', time, id)
end

local function tighter(old, new)
  return (old and old ~= '' and (new == '' or tonumber(old) < tonumber(new))) and old or new
end

local function place(id, placement)
  -- A replica with another policy may be serving the run too, and must get the chance to put its own caps back.
  for i = 1, #placement.run, 2 do
    if (call('HGET', run_key(id), placement.run[i]) or placement.run[i + 1]) ~= placement.run[i + 1] then
      call('HINCRBY', P .. 'meta', 'placements', 1)
      break
    end
  end
  write('HSET', run_key(id), unpack(placement.run))
  note_change(id)
  write('HSET', P .. 'scopes', unpack(placement.scopes))
  if placement.scope == '' or placement.rule == '' then return end
  local rules = cjson.decode(call('HGET', P .. 'scope_rules', placement.scope) or '[]')
  if not contains(rules, placement.rule) then table.insert(rules, placement.rule) end
  write('HSET', P .. 'scope_rules', placement.scope, cjson.encode(rules))
  rules_of = {}
end

local function tighten(id, max_turns, max_credits)
  local old = read(run_key(id), { 'max_turns', 'max_credits' })
  write('HSET', run_key(id), 'max_turns', tighter(old.max_turns, max_turns), 'max_credits',
    tighter(old.max_credits, max_credits))
end

function ops.place(id, json, max_turns, max_credits)
  if not ops.generation(id) then return 0 end
  place(id, cjson.decode(json))
  tighten(id, max_turns, max_credits)
  return 0
end

function ops.apply_policy(json)
  local policy = cjson.decode(json)
  for i = 1, #policy.scopes, 2 do write('HSET', P .. 'scopes', policy.scopes[i], policy.scopes[i + 1]) end
  write('DEL', P .. 'rules')
  for rule, caps in pairs(policy.rules) do write('HSET', P .. 'rules', rule, caps) end
  rules_of = {}
  return 0
end

function ops.start_run(json, found_id)
  local new = cjson.decode(json)
  local id = new.key ~= '' and call('HGET', P .. 'keys', new.key)
  if id then
    decided = { id }
    -- The run has one rule, so the tokens that another rule gave must end.
    if call('HGET', run_key(id), 'login') ~= new.placement.rule then ops.revoke(id, new.now) end
  else
    id = found_id or new.id
    new.profile = string.gsub(new.profile, new.id, id)
    local number = write('HINCRBY', P .. 'meta', 'runs', 1)
    call('HSET', run_key(id), 'profile', new.profile, 'key', new.key, 'scope', new.scope, 'number', number)
    call('HSET', run_key(id), 'generation', 0, 'expires_at', new.expires_at)
    if new.key ~= '' then call('HSET', P .. 'keys', new.key, id) end
    index('runs:', id, new.scope, number)
  end
  local key = run_key(id)
  local scope, number, generation, expires_at = unpack(call('HMGET', key, 'scope', 'number', 'generation', 'expires_at'))
  if new.replace_limits then call('HDEL', key, 'max_turns', 'max_credits') end
  tighten(id, new.max_turns, new.max_credits)
  call('HSET', key, 'revoked', 0)
  expires_at = text(math.max(tonumber(expires_at), tonumber(new.expires_at)))
  set_expiry(id, expires_at)
  call('ZADD', P .. 'live_expiries', expires_at, id)
  index('live:', id, scope, number)
  call('SET', P .. 'token:' .. new.token, cjson.encode({ id, generation, new.expires_at }), 'PX', new.token_life)
  if new.claims ~= '' then call('SET', P .. 'claims:' .. id, new.claims) end
  place(id, new.placement)
  return record(id)
end

function ops.find_token(hash)
  local token = call('GET', P .. 'token:' .. hash)
  if not token then return false end
  local id, generation, expires_at = unpack(cjson.decode(token))
  local found = call('HGET', run_key(id), 'generation') == generation and record(id)
  if found then
    -- Of two fields with one name, the later counts.
    table.insert(found, 'expires_at')
    table.insert(found, expires_at)
    table.insert(found, 'claims')
    table.insert(found, call('GET', P .. 'claims:' .. id) or '')
  end
  return found
end

function ops.generation(id)
  return call('HGET', run_key(id), 'generation')
end

function ops.list_runs(scope, live_at, before, limit)
  if live_at ~= '' then ops.retire_expired(live_at) end
  local name = P .. (live_at == '' and 'runs:' or 'live:') .. scope
  local runs = {}
  for _, id in ipairs(call('ZREVRANGEBYSCORE', name, '(' .. before, '-inf', 'LIMIT', 0, limit)) do
    runs[#runs + 1] = record(id) or nil
  end
  return runs
end

function ops.revoke(id, now, by)
  local expires_at = call('HGET', run_key(id), 'expires_at')
  if not expires_at then return false end
  set_expiry(id, text(math.min(tonumber(expires_at), tonumber(now))))
  retire(id)
  call('HSET', run_key(id), 'revoked', by or 1)
  call('HINCRBY', run_key(id), 'generation', 1)
  call('HINCRBY', P .. 'meta', 'revocations', 1)
  note_change(id)
  return record(id)
end

local function top_up(key, field, amount)
  add(key, field, math.max(tonumber(amount), -count(read(key, { field })[field])))
end

function ops.top_up_run(id, credits, turns)
  if not ops.generation(id) then return 0 end
  top_up(run_key(id), 'topped_up', credits)
  top_up(run_key(id), 'topped_up_turns', turns)
  call('HDEL', run_key(id), 'stop')
  note_change(id)
  return 0
end

function ops.top_up_scope(scope, day, credits)
  top_up(P .. 'period:' .. day, 'topped_up:' .. scope, credits)
  top_up(P .. 'period:' .. month_of(day), 'topped_up:' .. scope, credits)
  return 0
end

function ops.add_details(id, most, json, link, number)
  if not ops.generation(id) or is_repeat(link, number) then return 0 end
  local key, fields = P .. 'details:' .. id, cjson.decode(json)
  for i = 1, #fields, 2 do
    local name = fields[i]
    if call('HLEN', key) < tonumber(most) or not string.find(name, '/', 1, true) or call('HEXISTS', key, name) == 1 then
      write(string.sub(name, 1, 1) == '#' and 'HINCRBY' or 'HSET', key, name, fields[i + 1])
    end
  end
  return 0
end

function ops.freeze(scope, frozen)
  if frozen == 'true' then return write('HSET', P .. 'frozen', scope, 1) end
  return write('HDEL', P .. 'frozen', scope)
end

function ops.hashes(...)
  write_sums()
  local hashes = {}
  for i, name in ipairs({ ... }) do hashes[i] = call('HGETALL', P .. name) end
  return hashes
end

function ops.prune(before, most)
  write_sums()
  local pruned = 0
  for _, id in ipairs(call('ZRANGEBYSCORE', P .. 'expiries', '-inf', '(' .. before, 'LIMIT', 0, most)) do
    local key, scope, turns, credits = unpack(call('HMGET', run_key(id), 'key', 'scope', 'reserved_turns', 'reserved'))
    if (turns or '0') == '0' and (credits or '0') == '0' then
      retire(id)
      index('runs:', id, scope or '')
      call('ZREM', P .. 'expiries', id)
      call('ZREM', P .. 'changes', id)
      call('HDEL', P .. 'keys', key or '')
      write('DEL', run_key(id), P .. 'details:' .. id)
      pruned = pruned + 1
    end
  end
  return pruned
end

