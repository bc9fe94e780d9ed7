-- Runs one replica's batch of operations, if the store is still the one that the replica knows.
--
--   meta            hash: version; epoch, which names this life of the store; writes, which only grows within it;
--                   lost, until an operator acknowledges; acknowledged, if that began the epoch
--   batch:REPLICA   the number of the replica's last batch

local meta = P .. 'meta'
local version, epoch, writes, lost, acknowledged =
  unpack(call('HMGET', meta, 'version', 'epoch', 'writes', 'lost', 'acknowledged'))
if version and tonumber(version) > request.version then return { 'newer', tonumber(version), 0, 0, {} } end

-- A batch that its replica gave up on may still arrive, after the one that undoes it.
local last_batch = P .. 'batch:' .. request.replica
if (tonumber(call('GET', last_batch)) or 0) >= request.batch then return { 'stale', 0, 0, 0, {} } end
call('SET', last_batch, text(request.batch), 'EX', 86400)
call('ZADD', P .. 'leases', text(store_time + request.lease), request.replica)

epoch, writes = tonumber(epoch), tonumber(writes) or 0
if not version then
  epoch = store_time
  call('HSET', meta, 'version', request.version, 'epoch', text(epoch))
end

if request.epoch ~= 0 and not lost then
  if epoch == request.epoch then
    lost = writes < request.writes
  else
    lost = not (acknowledged and epoch > request.epoch)
  end
  -- In the store, so that replicas that start later refuse too.
  if lost then call('HSET', meta, 'lost', 1) end
end

if lost then
  if not request.acknowledge then return { 'lost', 0, 0, 0, {} } end
  epoch = math.max(store_time, epoch + 1, request.epoch + 1)
  call('HSET', meta, 'epoch', text(epoch), 'acknowledged', 1)
  call('HDEL', meta, 'lost')
end

function ops.acknowledge()
  return lost and 1 or 0
end

local results = {}
for i, op in ipairs(request.ops) do
  results[i] = ops[op[1]](unpack(op, 2))
end
write_sums()
if wrote then writes = call('HINCRBY', meta, 'writes', 1) end
return { 'ok', epoch, writes, tonumber(call('HGET', meta, 'revocations')) or 0, results }
