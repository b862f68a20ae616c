-- A fixed window of `period` microseconds, aligned to Unix time. `generation` is when this window's
-- count began. A refund must match it, so none counts in a later window or after a loss of data.
local period = unit
local layout = '<ddd'
local ends, used, generation = now - now % period + period, 0, now

local state = redis.call('GET', key)
if state then
  local oldEnds, oldUsed, oldGeneration = struct.unpack(layout, state)
  if oldEnds >= ends then -- later only if the clock was set back
    ends, used, generation = oldEnds, oldUsed, oldGeneration
  end
end
local before = used

for i = 1, #refunds, 40 do
  local units, grantGeneration = struct.unpack('<dd', refunds, i)
  if grantGeneration == generation then
    used = max(0, used - units)
  end
end

-- A lease expires with its window, so near the end it is cut to what can still be spent.
if ends - now < taper then
  wanted = floor(wanted * (ends - now) / taper)
end

used = used + charge
local free = max(0, capacity - used)
local taken, lease, need = admit(free)
used = used + taken

if used ~= before then
  redis.call('SET', key, struct.pack(layout, ends, used, generation), 'PXAT', whole(floor(ends / 1000) + 1))
end

return reply(free, lease, used + need > capacity and ends - now or 0, used > 0 and ends - now or 0, generation, 0, 0, 0)
