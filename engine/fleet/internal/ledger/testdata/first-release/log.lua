-- A sliding log of `unit` microseconds: a sorted set with a member for each admission, scored by
-- its time, which is unique. A member holds its time, its cost and the running total of costs,
-- so usage is a subtraction and a wait is a binary search. Totals wrap to stay exact.
local layout, wrap = '<ddd', 2 ^ 50

-- A refund rewrites the totals of all later members; behind this many it is dropped.
local reach = 1000

local function add(at, cost, total)
  redis.call('ZADD', key, whole(at), struct.pack(layout, at, cost, total % wrap))
end

local function member(rank)
  local packed = redis.call('ZRANGE', key, rank, rank)[1]
  if packed then
    return struct.unpack(layout, packed)
  end
end

-- Once a script has written, if only to delete nothing, Redis lets it go on past maxmemory.
if (member(0) or now) <= now - unit then
  redis.call('ZREMRANGEBYSCORE', key, '-inf', whole(now - unit))
end
local changed = false

for i = 1, #refunds, 40 do
  local units, _, thenAt = struct.unpack('<ddd', refunds, i)
  local tail = redis.call('ZRANGEBYSCORE', key, whole(thenAt), '+inf', 'LIMIT', 0, reach + 1)
  if tail[1] and #tail <= reach and struct.unpack(layout, tail[1]) == thenAt then
    redis.call('ZREMRANGEBYSCORE', key, whole(thenAt), '+inf')
    for rank, packed in ipairs(tail) do
      local at, cost, total = struct.unpack(layout, packed)
      if rank == 1 then
        units = min(units, cost)
        cost = cost - units
      end
      if cost > 0 then
        add(at, cost, total - units)
      end
    end
    changed = true
  end
end

local used, base = 0, 0
local last, _, total = member(-1)
if last then
  local _, firstCost, firstTotal = member(0)
  base = firstTotal - firstCost
  used = (total - base) % wrap
end

local free = max(0, capacity - used - charge)
local taken, _, need = admit(free)
if taken + charge > 0 then
  last, used, changed = max(now, (last or 0) + 1), used + charge + taken, true
  add(last, charge + taken, base + used)
end
if changed and last then
  redis.call('PEXPIREAT', key, whole(floor((last + unit) / 1000) + 1))
end

local wait, over = 0, used + need - capacity
if over > 0 then
  -- Every member costs at least 1, so the one that frees enough is among the first `over`.
  local low, high = 0, min(over, redis.call('ZCARD', key)) - 1
  while low < high do
    local middle = floor((low + high) / 2)
    local _, _, sum = member(middle)
    if (sum - base) % wrap >= over then
      high = middle
    else
      low = middle + 1
    end
  end
  wait = member(low) + unit - now
end

return reply(free, 0, wait, last and last + unit - now or 0, 0, last or 0, 0, 0)
