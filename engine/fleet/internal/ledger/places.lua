
-- Places in flight. The key is itself an open set, which ops.lua keeps.
local function run(open)
  return open + admit(open, 0), 0, 0, 0, 0, 0, 0, 0, 0, 0
end
