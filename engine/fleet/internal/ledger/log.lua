
-- A sliding log of `unit` microseconds: a sorted set with a member for each instant of admission,
-- scored by it. A member holds its time, its cost and the running total of costs, so usage is a
-- subtraction and a wait is a binary search. Totals wrap to stay exact.
local layout, wrap, most = '<ddd', 2 ^ 50, 2 ^ 49

-- A refund rewrites the totals of the members on one side of its own. If there are this many on
-- both sides, the refund is dropped.
local maxRewrites = 1000

local function add(at, units, total)
  call('ZADD', key, whole(at), pack(layout, at, units, total % wrap))
end

local function member(rank)
  local packed = call('ZRANGE', key, rank, rank)[1]
  if packed then
    return unpack(layout, packed)
  end
end

-- refund lowers the totals from the grant's member on, or raises those before it, whichever are fewer.
local function refund(grant)
  local at = whole(grant.at)
  local own = call('ZRANGEBYSCORE', key, at, at)[1]
  if not own then
    return
  end
  local earlier = call('ZRANK', key, own)
  local later = call('ZCARD', key) - earlier - 1
  if min(earlier, later) > maxRewrites then
    return
  end
  local _, units, total = unpack(layout, own)
  local back = min(grant.units, units)
  local first, last, shift = 0, earlier, back
  if later <= earlier then
    first, last, shift, total = earlier, -1, -back, total - back
  end
  local members = call('ZRANGE', key, first, last)
  call('ZREMRANGEBYRANK', key, first, last)
  for _, packed in ipairs(members) do
    if packed ~= own then
      local otherAt, otherUnits, otherTotal = unpack(layout, packed)
      add(otherAt, otherUnits, otherTotal + shift)
    elseif units > back then
      add(grant.at, units - back, total)
    end
  end
end

-- timeOf returns the time of the member with which the first `units` have gone.
local function timeOf(units, base)
  -- Every member costs at least 1, so it is among the first `units`.
  local low, high = 0, min(units, call('ZCARD', key)) - 1
  while low < high do
    local middle = floor((low + high) / 2)
    local _, _, total = member(middle)
    if (total - base) % wrap >= units then
      high = middle
    else
      low = middle + 1
    end
  end
  return (member(low))
end

local function run()
  local period = unit
  local first, firstUnits, firstTotal = member(0)
  -- Once a script has written, if only to delete nothing, Redis lets it go on past maxmemory.
  local expired = first and first <= now - period
  if expired then
    call('ZREMRANGEBYSCORE', key, '-inf', whole(now - period))
  end
  for i = 1, #more.refunds do
    refund(more.refunds[i])
  end
  if expired or #more.refunds > 0 then
    first, firstUnits, firstTotal = member(0)
  end

  local used, base, last, lastUnits, lastTotal = 0, 0, nil, 0, 0
  if first then
    last, lastUnits, lastTotal = member(-1)
    base = firstTotal - firstUnits
    used = (lastTotal - base) % wrap
  end

  local added = min(more.charge, most - used)
  added = added + admit(used + added, 0)
  if added > 0 then
    used = used + added
    if last and last >= now then -- later only if the clock was set back
      add(last, lastUnits + added, base + used)
      call('ZREM', key, pack(layout, last, lastUnits, lastTotal))
    else
      last = now
      add(last, added, base + used)
    end
  end
  if not last then
    return 0, 0, 0, 0, 0, 0, 0, 0, 0, 0
  elseif added > 0 or #more.refunds > 0 then
    call('PEXPIREAT', key, expiry(last + period))
  end

  local over = used - awaited(used)
  local frees = not first and last or over <= firstUnits and first or timeOf(over, base)
  return used, 0, frees + period - now, last + period - now, 0, 0, last, 0, 0, 0
end
