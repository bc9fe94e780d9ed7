-- Runs one replica's batch of operations, if the store has all that the replicas wrote to it.
--
--   meta   hash: version; epoch, which names this life of the store; writes, which only grows within it;
--          lost, from an emptying until an operator acknowledges; acknowledged, if that began the epoch;
--          server, which names the process that was primary; recovery, while one is under way

-- `Reply` in protocol.rs reads the first half.
local function reply(head, results)
  return { cjson.encode(head), results or {} }
end

local meta_key = P .. 'meta'
local meta = read(meta_key, { 'version', 'epoch', 'writes', 'lost', 'acknowledged', 'server', 'recovery' })
if count(meta.version) > request.version then return reply({ state = 'newer', version = count(meta.version) }) end

-- A batch that its replica gave up on may still arrive, after the one that undoes it.
local own = progress_of(request.replica)
if count(own.batch) >= request.batch then return reply({ state = 'stale' }) end

local epoch, writes, emptied = tonumber(meta.epoch) or store_time, count(meta.writes), meta.lost
-- Format 2 only adds keys and fields. From this write on, replicas that know only format 1 refuse to serve.
if count(meta.version) < request.version then call('HSET', meta_key, 'version', request.version, 'epoch', text(epoch)) end

local is_same_life = request.epoch == epoch
if request.epoch ~= 0 and not is_same_life and not emptied and not (meta.acknowledged and epoch > request.epoch) then
  -- It is kept in the store, so that replicas that start later refuse too.
  emptied = call('HSET', meta_key, 'lost', 1)
end

local recovery = meta.recovery and cjson.decode(meta.recovery)
local went_back = is_same_life and (count(own.batch) < request.answered or count(own.written) < request.written)
local server = request.server
local is_other_server = server and meta.server and server.id ~= meta.server
if not emptied and (is_other_server or (went_back and not recovery)) then recovery = begin_recovery(recovery) end
if server then call('HSET', meta_key, 'server', server.id) end

set_progress(request.replica, 'batch', text(request.batch), 'at', text(store_time))
call('ZADD', P .. 'leases', text(store_time + request.lease), request.replica)

if emptied then
  if not request.acknowledge then return reply({ state = 'emptied' }) end
  epoch = math.max(store_time, epoch + 1, request.epoch + 1)
  call('HSET', meta_key, 'epoch', text(epoch), 'acknowledged', 1)
  call('HDEL', meta_key, 'lost', 'recovery')
  call('DEL', P .. 'replay')
elseif recovery then
  recovery.witnessed, recovery.behind = recovery.witnessed or is_same_life, recovery.behind or went_back
  recovery.promoted = recovery.promoted or (is_other_server and server.promoted)
  -- What a replica wrote in an earlier life of the store is not wanted.
  if not is_same_life then request.written, request.replay = 0, { writes = 0, seen = {} } end
  local refusal = recover(recovery, count(own.written))
  if refusal then
    call('HSET', meta_key, 'recovery', cjson.encode(recovery))
    return reply(refusal)
  end
  writes = math.max(writes, recovery.writes)
  call('HSET', meta_key, 'writes', text(writes))
  call('HDEL', meta_key, 'recovery')
end

function ops.acknowledge()
  return emptied and 1 or 0
end

local results, changes, decisions = {}, {}, {}
for i, op in ipairs(request.ops) do
  wrote, decided = false, nil
  results[i] = ops[op[1]](unpack(op, 2))
  changes[i], decisions[text(i - 1)] = wrote and '1' or '0', decided
end
write_sums()
changes = table.concat(changes)
if string.find(changes, '1', 1, true) then
  writes = call('HINCRBY', meta_key, 'writes', 1)
  call('HSET', replica_key(request.replica), 'written', text(request.batch))
end

local seen = {}
for _, id in ipairs(request.heartbeat and call('ZRANGE', P .. 'leases', 0, -1) or {}) do
  local other = id ~= request.replica and progress_of(id)
  if other and other.batch then seen[id] = count(other.written) end
end
local counts = read(meta_key, { 'revocations', 'placements' })
return reply({
  state = 'ok', epoch = epoch, writes = writes, changes = changes, decisions = decisions, seen = seen,
  revocations = count(counts.revocations), placements = count(counts.placements),
}, results)
