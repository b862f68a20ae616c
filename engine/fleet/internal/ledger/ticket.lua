
-- A ticket is the record of a reservation that any node may settle: when it expires, whether it has
-- been settled, and all that settling needs. Its holder knows when it was first due to expire, so
-- up to then a ticket that is missing has been settled. Only one that was renewed leaves a trace.
-- So does a provisional one, whose `due` is negated: if that is missing, its node has yet to file it.
local ticketLayout = '<dBdddd ddddd dddd'
-- An open ticket's record outlasts it by `grace`, for the calls that nodes accepted during an outage.
local grace = 3600e6
local DENIED, ADMITTED, UNKNOWN, REPEATED, MISTIMED, UNFILED = 0, 1, 2, 3, 4, 5
local RECORDED = 128 -- is added to the status if the Op's ticket still has a record

local function issue(ticket, expires, units, generation, at, used, returned, serial)
  local bounds = more.periods or {0, 0, 0, 0}
  call('SET', ticket, pack(ticketLayout, expires, 0, capacity, tickRate, unit, units,
    generation, at, used, returned, serial, bounds[1], bounds[2], bounds[3], bounds[4]), 'PXAT', expiry(expires + grace))
end

-- redeem does the verb to a ticket. It turns the Op into the refund or charge that follows from
-- that, or else returns the Op's status. Its second result is true if it leaves no record.
local function redeem(ticket, id, due)
  local record = call('GET', ticket)
  if not record then
    return now < due and REPEATED or (now < -due or due < 0 and more.late) and UNFILED or UNKNOWN, true
  end
  local expires, settled, units, generation, at, used, returned, serial, b1, b2, b3, b4
  expires, settled, capacity, tickRate, unit, units, generation, at, used, returned, serial, b1, b2, b3, b4 =
    unpack(ticketLayout, record)
  local ended = now >= expires and not more.late and UNKNOWN or settled == 1 and REPEATED
  if ended and verb == PURGE then
    call('DEL', ticket)
    return ended, true
  elseif ended or verb >= CHECK then
    return ended or ADMITTED
  end
  more.periods = b4 > 0 and {b1, b2, b3, b4} or nil

  if verb == RENEW then
    if places and units > 0 and now < expires and not call('ZSCORE', key, id .. pack('<d', units)) then
      return UNKNOWN -- a reset has freed them
    end
    -- Late renewals come from several nodes in any order, so none may undo a longer one.
    expires = max(now + cost, more.late and expires or 0)
    more.opens = {{kind = places and 'hold', id = id, units = units, lasts = expires - now, ticket = 0}}
  else
    settled, more.charge, more.closes = 1, max(0, cost - units), {id .. pack('<d', units)}
    if cost < units then
      more.refunds = {{units = units - cost, generation = generation, at = at, used = used, returned = returned, serial = serial}}
    end
  end
  cost = 0
  if settled == 1 and expires == due then
    call('DEL', ticket)
    return nil, true
  end
  record = pack('<dB', expires, settled) .. record:sub(10)
  if expires < due then -- the record lasts until then already, unless `due` is forged
    call('SET', ticket, record, 'KEEPTTL')
  else
    call('SET', ticket, record, 'PXAT', expiry(settled == 1 and expires or expires + grace))
  end
end
