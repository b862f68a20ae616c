
-- An open set lists units that are counted but may yet come back: places, leases, pending holds.
-- It is a sorted set with a member for each, an id and its units, scored by when it lapses. One
-- more member has the sum of the units as its score, negated so that it never lapses.
local function setSum(setKey, sum)
  if sum > 0 then
    call('ZADD', setKey, whole(-sum), 'sum')
  else
    call('DEL', setKey)
  end
end

-- closeUnits removes the given members and those that have lapsed, and returns the units left.
local function closeUnits(setKey, members)
  local before = -(call('ZSCORE', setKey, 'sum') or 0)
  if before == 0 then
    return 0
  end
  local sum = before
  for _, list in ipairs({members, call('ZRANGEBYSCORE', setKey, 0, whole(now))}) do
    for _, member in ipairs(list) do
      sum = sum - call('ZREM', setKey, member) * unpack('<d', member, 13)
    end
  end
  if sum ~= before then
    setSum(setKey, sum)
  end
  return sum
end

-- openUnits adds a member, or changes when it lapses. It returns the set's new sum.
local function openUnits(setKey, sum, id, units, lapses)
  if units == 0 then
    return sum
  end
  sum = sum + call('ZADD', setKey, whole(lapses), id .. pack('<d', units)) * units
  setSum(setKey, sum)
  call('PEXPIREAT', setKey, expiry(call('ZRANGE', setKey, -1, -1, 'WITHSCORES')[2] + 0))
  return sum
end
