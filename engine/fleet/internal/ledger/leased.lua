
-- A key that has been leased from has a note of how many units at most are out, and of when the last
-- will be back. Only leases and long denials need it, so it is not among the KEYS, which would slow
-- every call. It is in its key's slot, but out of reach while a Cluster moves that: hence pcall.
local leaseBackWithin, minLeasedCapacity = 1.5e6, 100

local function leased()
  local note = redis.pcall('GET', key .. ':leased')
  if type(note) == 'string' then
    local units, back = unpack('<dd', note)
    if back > now then
      return units, back
    end
  end
  return 0, now
end

local function noteLease(units)
  local back = now + leaseBackWithin
  redis.pcall('SET', key .. ':leased', pack('<dd', min(capacity, leased() + units), back), 'PXAT', expiry(back))
end

-- waitForLeases shortens the wait of a denied cost that could fit once the leases are back.
local function waitForLeases(used, wait)
  if wait <= leaseBackWithin or capacity < minLeasedCapacity or verb == BOOK or more.ahead > 0 then
    return wait
  end
  local units, back = leased()
  return units > 0 and used + cost - capacity <= units and back - now or wait
end
