-- A token bucket. Usage is counted in ticks: a unit is `unit` ticks, and `tickRate` ticks refill
-- each microsecond. `generation` changes when the key is created or its rate changes, which voids
-- older receipts. `returned` is the sum of this generation's refunds, in units.
local layout, most = '<dddddd', 2 ^ 52
local at, used, generation, returned, oldTickRate, oldUnit = now, 0, now, 0, tickRate, unit
local changed = false

local state = redis.call('GET', key)
if state then
  at, used, generation, returned, oldTickRate, oldUnit = struct.unpack(layout, state)
  if now > at then -- a clock that was set back refills nothing until it has caught up
    used, at = max(0, used - (now - at) * oldTickRate), now
  end
end

-- Units that have been refilled since they were granted must not come back twice. So a refund is
-- capped at the lowest that the usage can have been since the grant: the usage just after it less
-- later refunds (but at least the grant itself), less all that has refilled since.
for i = 1, #refunds, 40 do
  local units, grantGeneration, grantAt, grantUsed, grantReturned = struct.unpack('<ddddd', refunds, i)
  if state and grantGeneration == generation and grantAt <= at then
    local ticks = units * oldUnit
    local unrefilled = max(ticks, grantUsed - (returned - grantReturned) * oldUnit) - (at - grantAt) * oldTickRate
    local back = min(ticks, unrefilled, used)
    if back > 0 then
      used, returned, changed = used - back, returned + ceil(back / oldUnit), true
    end
  end
end

-- A changed rate keeps the units in use, rounded up, and voids receipts written in the old ticks.
if oldUnit ~= unit or oldTickRate ~= tickRate then
  local units = floor(used / oldUnit)
  local part = used - units * oldUnit
  used = min(most, units * unit + (part > 0 and min(unit, ceil(part / oldUnit * unit) + 1) or 0))
  generation, returned, changed = max(now, generation + 1), 0, true
end

used = min(most, used + charge * unit)
local free = max(0, capacity - ceil(used / unit))
local taken, lease, need = admit(free)
used = used + taken * unit

local rested = at + ceil(used / tickRate)
if changed or taken + charge > 0 then
  redis.call('SET', key, struct.pack(layout, at, used, generation, returned, tickRate, unit), 'PXAT', whole(floor(rested / 1000) + 1))
end

local over = used - (capacity - need) * unit
return reply(free, lease, over > 0 and at - now + ceil(over / tickRate) or 0, rested - now, generation, at, used, returned)
