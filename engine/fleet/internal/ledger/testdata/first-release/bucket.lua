-- A token bucket. Usage is counted in ticks: a unit is `unit` ticks, and `pace` ticks refill
-- each microsecond. `born` names this life of the key, and `returned` sums its refunds.
local layout, most = '<dddddd', 2 ^ 52
local at, used, born, returned, oldPace, oldUnit = now, 0, now, 0, pace, unit
local changed = false

local state = redis.call('GET', key)
if state then
  at, used, born, returned, oldPace, oldUnit = struct.unpack(layout, state)
  if now > at then -- a clock that was set back refills nothing until it has caught up
    used, at = max(0, used - (now - at) * oldPace), now
  end
end

-- Units that have been refilled since they were granted must not come back twice. So a refund is
-- at most what the usage cannot have fallen below: the units themselves or all that was then in
-- use and has not been refunded since, less the refill.
for i = 1, #refunds, 40 do
  local units, thenBorn, thenAt, thenUsed, thenReturned = struct.unpack('<ddddd', refunds, i)
  if state and thenBorn == born and thenAt <= at then
    local ticks = units * oldUnit
    local standing = max(ticks, thenUsed - (returned - thenReturned) * oldUnit) - (at - thenAt) * oldPace
    local back = min(ticks, standing, used)
    if back > 0 then
      used, returned, changed = used - back, returned + ceil(back / oldUnit), true
    end
  end
end

-- A changed rate keeps the units in use, rounded up, and voids receipts written in the old ticks.
if oldUnit ~= unit or oldPace ~= pace then
  local units = floor(used / oldUnit)
  local part = used - units * oldUnit
  used = min(most, units * unit + (part > 0 and min(unit, ceil(part / oldUnit * unit) + 1) or 0))
  born, returned, changed = max(now, born + 1), 0, true
end

used = min(most, used + charge * unit)
local free = max(0, capacity - ceil(used / unit))
local taken, lease, need = admit(free)
used = used + taken * unit

local rested = at + ceil(used / pace)
if changed or taken + charge > 0 then
  redis.call('SET', key, struct.pack(layout, at, used, born, returned, pace, unit), 'PXAT', whole(floor(rested / 1000) + 1))
end

local over = used - (capacity - need) * unit
return reply(free, lease, over > 0 and at - now + ceil(over / pace) or 0, rested - now, born, at, used, returned)
