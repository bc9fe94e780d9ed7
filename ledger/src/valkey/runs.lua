-- Runs, tokens and scopes. Times are in milliseconds, by the replicas' clock.
--
--   keys                  hash: the run that each key finds
--   token:HASH            the JSON of [run, generation, expiry]
--   runs:SCOPE            sorted set: runs by number; `runs:*` has them all
--   live:SCOPE            likewise, those with a token that works
--   expiries              sorted set: all runs, by when their last token ends
--   live_expiries         likewise, the live ones
--   scopes                hash: the JSON of each scope's name and caps

local function run_key(id)
  return P .. 'run:' .. id
end

local function record(id)
  write_sums()
  local profile, scope = unpack(call('HMGET', run_key(id), 'profile', 'scope'))
  if not profile then return false end
  local fields = call('HGETALL', run_key(id))
  table.insert(fields, 'frozen')
  table.insert(fields, text(is_frozen(scope)))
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

local function store_caps(id, caps)
  write('HSET', run_key(id), unpack(caps.run))
  write('HSET', P .. 'scopes', unpack(caps.scopes))
end

function ops.store_caps(id, json)
  if ops.generation(id) then store_caps(id, cjson.decode(json)) end
  return 0
end

function ops.start_run(json)
  local new = cjson.decode(json)
  local id = new.key ~= '' and call('HGET', P .. 'keys', new.key)
  if not id then
    id = new.id
    local number = write('HINCRBY', P .. 'meta', 'runs', 1)
    call('HSET', run_key(id), 'profile', new.profile, 'key', new.key, 'scope', new.scope, 'number', number)
    call('HSET', run_key(id), 'generation', 0, 'expires_at', new.expires_at)
    if new.key ~= '' then call('HSET', P .. 'keys', new.key, id) end
    index('runs:', id, new.scope, number)
  end
  local key = run_key(id)
  local scope, number, generation, expires_at, max_turns, max_credits =
    unpack(call('HMGET', key, 'scope', 'number', 'generation', 'expires_at', 'max_turns', 'max_credits'))
  if new.replace_limits then max_turns, max_credits = nil, nil end
  call('HSET', key, 'max_turns', tighter(max_turns, new.max_turns), 'max_credits',
    tighter(max_credits, new.max_credits), 'revoked', 0, 'login', new.login)
  expires_at = text(math.max(tonumber(expires_at), tonumber(new.expires_at)))
  set_expiry(id, expires_at)
  call('ZADD', P .. 'live_expiries', expires_at, id)
  index('live:', id, scope, number)
  call('SET', P .. 'token:' .. new.token, cjson.encode({ id, generation, new.expires_at }), 'PX', new.token_life)
  store_caps(id, new.caps)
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

function ops.revoke(id, now)
  local expires_at = call('HGET', run_key(id), 'expires_at')
  if not expires_at then return false end
  set_expiry(id, text(math.min(tonumber(expires_at), tonumber(now))))
  retire(id)
  call('HSET', run_key(id), 'revoked', 1)
  call('HINCRBY', run_key(id), 'generation', 1)
  call('HINCRBY', P .. 'meta', 'revocations', 1)
  return record(id)
end

function ops.top_up_run(id, credits)
  if not ops.generation(id) then return false end
  add(run_key(id), 'topped_up', tonumber(credits))
  return record(id)
end

function ops.top_up_scope(scope, day, credits)
  add(P .. 'period:' .. day, 'topped_up:' .. scope, tonumber(credits))
  add(P .. 'period:' .. month_of(day), 'topped_up:' .. scope, tonumber(credits))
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
      call('HDEL', P .. 'keys', key or '')
      write('DEL', run_key(id))
      pruned = pruned + 1
    end
  end
  return pruned
end
