-- Recovery from a fail-over. Replication is asynchronous, so a new primary may lack the latest writes. Each replica
-- keeps its own, and nothing is admitted until all that held a lease have sent theirs and they have been run again in
-- their first order.
--
--   replica:ID   hash: batch, the replica's last; at, when that came; written, its last that wrote;
--                forgiven, up to which its missing batches have been dealt with;
--                given_up, once an operator has accepted their loss
--   replay       sorted set: the JSON of [replica, batch, operations], by the store's count of writes at the time
--
-- The state of a recovery is JSON in the field `recovery` of `meta`:
--   since      when it began
--   cut        the last moment that the store remembers from before
--   witnessed  a replica is here that knew the store before
--   behind     the store is known to have gone back
--   promoted   the store was a replica of another, so it may have gone back unnoticed
--   accepted   an operator has accepted the loss
--   writes     the highest count of writes that a replica has seen
--   members    by replica: active, if it was at work at the cut; expected, its last write that another replica saw;
--              queued, its last batch in `replay`; back, once all are there; forgot, if it no longer had some

-- Three heartbeats. A replica that was silent for longer before the cut had stopped writing.
local ACTIVE_WITHIN = 1500
-- One script must not keep the store from Sentinel's pings for long.
local REPLAY_OPS = 2000

local function replica_key(id)
  return P .. 'replica:' .. id
end

local function progress_of(id)
  return read(replica_key(id), { 'batch', 'at', 'written', 'forgiven', 'given_up' })
end

local function set_progress(id, ...)
  call('HSET', replica_key(id), ...)
  call('EXPIRE', replica_key(id), WEEK)
end

-- Another fail-over during a recovery starts the roll call again, and keeps what is known.
local function begin_recovery(state)
  local last_seen, cut = {}, 0
  for _, id in ipairs(call('ZRANGE', P .. 'leases', 0, -1)) do
    last_seen[id] = count(progress_of(id).at)
    cut = math.max(cut, last_seen[id])
  end
  state = state or { cut = cut, writes = 0, members = {} }
  state.since, state.accepted = store_time, false
  for id, at in pairs(last_seen) do
    state.members[id] = state.members[id] or { active = at > 0 and at >= cut - ACTIVE_WITHIN }
  end
  for _, member in pairs(state.members) do member.back = false end
  return state
end

local function is_missing(id, batch)
  local known = progress_of(id)
  return math.max(tonumber(known.written) or (known.batch and 0 or -1), tonumber(known.forgiven) or -1) < batch
end

-- Takes in what this replica knows and has sent. Returns the number of its last batch that the store now has.
local function check_in(state, written)
  local member, sent = state.members[request.replica] or {}, request.replay
  state.members[request.replica] = member
  local have = math.max(written, member.queued or 0)
  member.active = member.active or have < request.written
  if not sent then return have end
  state.writes = math.max(state.writes, sent.writes)
  for id, batch in pairs(sent.seen) do
    if is_missing(id, batch) then
      local other = state.members[id] or { active = true }
      state.members[id], state.behind, other.expected = other, true, math.max(other.expected or 0, batch)
    end
  end
  if sent.after == have then
    for _, batch in ipairs(sent.batches) do
      call('ZADD', P .. 'replay', text(batch.writes), cjson.encode({ request.replica, batch.number, batch.ops }))
    end
    member.queued, member.forgot, have = sent.through, member.forgot or sent.forgot, sent.through
  end
  member.back = have >= request.written
  return have
end

-- Whether to go on waiting, and if not, how many replicas' writes may be gone.
local function roll_call(state)
  local waited, may_be_behind, lost = store_time - state.since, state.behind or state.promoted, 0
  -- A replica that joined just before the fail-over is on no list, so it gets a moment to show up.
  local waiting = may_be_behind and waited < request.lease / 8
  for id, member in pairs(state.members) do
    local is_needed = not member.back and (is_missing(id, member.expected or -1)
      or (member.active and (state.promoted or (state.witnessed and state.behind))))
    if is_needed or member.forgot then lost = lost + 1 end
    if not member.back and waited < request.lease * (is_needed and 2 or 1) then waiting = true end
  end
  return waiting, lost
end

-- After a loss was accepted, operators have acted again. A write from before must then only count spend or take away.
local function is_safe_when_late(op)
  return contains({ 'hold', 'settle', 'add_details', 'revoke' }, op[1]) or (op[1] == 'freeze' and op[3] == 'true')
end

-- Runs the next of the queued batches. Returns whether none is left.
local function replay_some()
  local done = 0
  replaying = true
  while done < REPLAY_OPS do
    local first = call('ZPOPMIN', P .. 'replay')[1]
    if not first then break end
    local id, number, json = unpack(cjson.decode(first))
    replica = id
    local is_late = progress_of(id).given_up
    for _, op in ipairs(cjson.decode(json)) do
      if not is_late or is_safe_when_late(op) then ops[op[1]](unpack(op, 2)) end
      done = done + 1
    end
    set_progress(id, 'written', text(number))
  end
  replica, replaying = request.replica, false
  write_sums()
  return done < REPLAY_OPS
end

-- Takes the recovery one step on. Returns the reply that refuses the batch, or nothing once it is over.
local function recover(state, written)
  local have = check_in(state, written)
  if not state.members[request.replica].back then return { state = 'recovering', have = have } end
  local waiting, lost = roll_call(state)
  if not waiting and lost > 0 and not state.accepted then
    if not request.acknowledge then return { state = 'lost', have = have, replicas = lost, since = state.cut } end
    state.accepted = true
    return { state = 'accepted' }
  end
  if (waiting and not state.accepted) or not replay_some() then return { state = 'recovering', have = have } end
  for id, member in pairs(state.members) do
    if member.queued and is_missing(id, member.queued) then set_progress(id, 'written', text(member.queued)) end
    if member.back then call('HDEL', replica_key(id), 'given_up') end
    if state.accepted and not member.back then set_progress(id, 'given_up', 1) end
    if member.expected then set_progress(id, 'forgiven', text(member.expected)) end
  end
end

