-- A fixed window of `unit` microseconds, aligned to Unix time. `born` names this life of the
-- key, so a refund counts only in the window, and the data, that it was granted from.
local layout = '<ddd'
local ends, used, born = now - now % unit + unit, 0, now

local state = redis.call('GET', key)
if state then
  local oldEnds, oldUsed, oldBorn = struct.unpack(layout, state)
  if oldEnds >= ends then -- later only if the clock was set back
    ends, used, born = oldEnds, oldUsed, oldBorn
  end
end
local before = used

for i = 1, #refunds, 40 do
  local units, thenBorn = struct.unpack('<dd', refunds, i)
  if thenBorn == born then
    used = max(0, used - units)
  end
end

-- A lease dies with its window, so near the end it is cut to what can still be spent.
if ends - now < runway then
  wanted = floor(wanted * (ends - now) / runway)
end

used = used + charge
local free = max(0, capacity - used)
local taken, lease, need = admit(free)
used = used + taken

if used ~= before then
  redis.call('SET', key, struct.pack(layout, ends, used, born), 'PXAT', whole(floor(ends / 1000) + 1))
end

return reply(free, lease, used + need > capacity and ends - now or 0, used > 0 and ends - now or 0, born, 0, 0, 0)
