-- What replicas note besides spend, and what a reader needs to follow the store.
--
--   tallies:TOPIC:DAY   hash: a count and when it last grew, by the JSON of a list of names

-- `runs` has an id and a stop for each run, and `tallies` a topic, names and an amount for each tally.
function ops.add_activity(now, day, days, json, link, number)
  if is_repeat(link, number) then return 0 end
  local runs, tallies = unpack(cjson.decode(json))
  for i = 1, #runs, 2 do
    if ops.generation(runs[i]) then
      write('HSET', run_key(runs[i]), 'active_at', now)
      if runs[i + 1] ~= '' then call('HSET', run_key(runs[i]), 'stop', runs[i + 1]) end
      note_change(runs[i])
    end
  end
  for i = 1, #tallies, 3 do
    local key = P .. 'tallies:' .. tallies[i] .. ':' .. day
    local stored = call('HGET', key, tallies[i + 1])
    write('HSET', key, tallies[i + 1], text(count(string.match(stored or '', '%d+')) + tallies[i + 2]) .. ' ' .. now)
    if not stored then call('EXPIRE', key, days * DAY) end
  end
  return 0
end

function ops.changed_runs(after, most)
  local found = call('ZRANGEBYSCORE', P .. 'changes', '(' .. after, '+inf', 'WITHSCORES', 'LIMIT', 0, most)
  local runs = {}
  for i = 1, #found, 2 do runs[#runs + 1] = record(found[i]) or nil end
  return { runs, count(found[#found] or call('HGET', P .. 'meta', 'changes')) }
end

function ops.day_totals(...)
  write_sums()
  local totals = {}
  for i, day in ipairs({ ... }) do totals[i] = call('HGET', P .. 'period:' .. day, 'spent:' .. OVERALL) or '0' end
  return totals
end

