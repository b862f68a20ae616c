
-- An open set lists units that are counted but may yet come back: places, leases, pending holds.
-- It is a sorted set with a member for each, an id and its units, scored by when it lapses. One
-- more member has the sum of the units as its score, negated so that it never lapses.
local function setSum(set, sum)
  if sum > 0 then
    call('ZADD', set, whole(-sum), 'sum')
  else
    call('DEL', set)
  end
end

-- closeUnits removes the given members and those that have lapsed, and returns the units left.
local function closeUnits(set, members)
  local before = -(call('ZSCORE', set, 'sum') or 0)
  if before == 0 then
    return 0
  end
  local sum = before
  for _, list in ipairs({members, call('ZRANGEBYSCORE', set, 0, whole(now))}) do
    for _, member in ipairs(list) do
      sum = sum - call('ZREM', set, member) * unpack('<d', member, 13)
    end
  end
  if sum ~= before then
    setSum(set, sum)
  end
  return sum
end

-- openUnits adds a member, or changes when it lapses. It returns the set's new sum.
local function openUnits(set, sum, id, units, lapses)
  if units == 0 then
    return sum
  end
  sum = sum + call('ZADD', set, whole(lapses), id .. pack('<d', units)) * units
  setSum(set, sum)
  call('PEXPIREAT', set, expiry(call('ZRANGE', set, -1, -1, 'WITHSCORES')[2] + 0))
  return sum
end
