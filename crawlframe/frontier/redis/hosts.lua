-- Hosts: whose turn it is, and the permits that keep a host's limits for all workers together.
--
-- A host has the counts `queued`, `done` and `failed`; the `limit` and `delay` that a worker last named; the times at
-- which its delay (`pause`) and its `rest` end; its `ticket` in `ready`; and `holds`. A worker's hold counts its leases
-- that have not yet asked for a permit (`promised`), the downloads that wait for one (`waiting`, `since`), its permits
-- (`held`), and those of them that it has not begun to use (`unused`). A lease that came with a permit is only `held`.

local PRIORITY, RANK = 16, 33  -- lengths: of an entry's priority, and of that with its lane and id
local hosts, touched = {}, {}

local function host_named(name)
  local host = hosts[name]
  if not host then
    local text = call('HGET', key.hosts, name)
    host = text and cjson.decode(text) or {queued = 0, done = 0, failed = 0, holds = {}}
    hosts[name] = host
  end
  touched[name] = host
  return host
end

local function hold_on(name, host)
  if not host.holds[me] then
    if not next(host.holds) then call('SADD', key.busy, name) end
    host.holds[me] = {promised = 0, waiting = 0, held = 0, unused = 0}
  end
  return host.holds[me]
end

local function total(host, field)
  local sum = 0
  for _, hold in pairs(host.holds) do sum = sum + hold[field] end
  return sum
end

local function size_of(hold)
  return hold and hold.promised + hold.waiting + hold.held or 0
end

local function put_off(host, field, milliseconds)
  host[field] = math.max(host[field] or 0, math.ceil(microseconds / 1000 + milliseconds))
end

local function head_of(name)
  return call('ZRANGEBYLEX', key.queue, '[' .. name .. ' ', '(' .. name .. '!', 'LIMIT', 0, 1)[1]
end

-- Give a host the place that its state calls for. At equal priority, the host with the least under way goes first.
local function place(name, host)
  local promised, held = total(host, 'promised') + total(host, 'waiting'), total(host, 'held')
  local ticket
  if host.rest and host.rest <= now then host.rest = nil end
  if host.pause and host.pause <= now then host.pause = nil end
  if host.queued > 0 and (host.rest or host.pause) then
    call('ZADD', key.resting, math.max(host.rest or 0, host.pause or 0), name)
  elseif host.queued > 0 and promised + held < (host.limit or 1) then
    local head = ((host.delay or 0) == 0 or promised + total(host, 'unused') == 0) and head_of(name)
    if head then
      local rank = string.sub(head, #name + 2, #name + 1 + RANK)
      local load = string.format('%04x', math.min(promised + held, 65535))
      ticket = string.sub(rank, 1, PRIORITY) .. load .. string.sub(rank, PRIORITY + 1) .. name
    end
  end
  if ticket ~= host.ticket then
    if host.ticket then call('ZREM', key.ready, host.ticket) end
    if ticket then call('ZADD', key.ready, 0, ticket) end
    host.ticket = ticket
  end
end

local function name_on(ticket)
  return string.sub(ticket, RANK + 5)
end

local function place_touched()
  for name, host in pairs(touched) do place(name, host) end
  touched = {}
end

local function save_hosts()
  place_touched()
  for name, host in pairs(hosts) do call('HSET', key.hosts, name, cjson.encode(host)) end
end

local function drop_hold(name, host, worker)
  local hold = host.holds[worker]
  if not hold then return end
  if hold.unused > 0 then put_off(host, 'pause', host.delay or 0) end  -- it may have been used just now
  host.holds[worker] = nil
  if not next(host.holds) then call('SREM', key.busy, name) end
end

local function drop_holds(worker)
  for _, name in each(call('SMEMBERS', key.busy)) do drop_hold(name, host_named(name), worker) end
end

local function expect(time)
  reply.wait = math.max(math.min(reply.wait or math.huge, time - now), 0)
end

-- Free permits go first to the workers that have waited longer. A rest can be long, and is not waited out by a download.
local function grant(name, host, hold)
  if host.rest and host.rest > now then
    hold.waiting, hold.since = 0, nil
    reply.rests = reply.rests or {}
    reply.rests[name] = host.rest - now
    return
  end
  if host.pause and host.pause > now then return expect(host.pause) end
  local free = host.limit - total(host, 'held')
  if host.delay > 0 then free = math.min(free, 1 - total(host, 'unused')) end
  for _, other in pairs(host.holds) do
    if other.since and other.since < hold.since then free = free - other.waiting end
  end
  local given = math.min(free, hold.waiting)
  if given <= 0 then return end
  hold.waiting, hold.held = hold.waiting - given, hold.held + given
  hold.since = hold.waiting > 0 and now or nil
  if host.delay > 0 then hold.unused = given end
  reply.permits = reply.permits or {}
  reply.permits[name] = given
end

-- A worker states its whole hold, not a change to it, so a statement that is repeated does no harm.
local function declare(name, stated)
  local host = host_named(name)
  local hold = hold_on(name, host)
  if stated.limit then host.limit, host.delay = stated.limit, stated.delay end
  for field, milliseconds in pairs(stated.waits or {}) do put_off(host, field, milliseconds) end
  hold.promised, hold.waiting, hold.held, hold.unused = unpack(stated.hold)
  hold.since = hold.waiting > 0 and (hold.since or now) or nil
  if hold.waiting > 0 then grant(name, host, hold) end
  if size_of(hold) == 0 then drop_hold(name, host, me) end
end

local function wake_hosts()
  for _, name in each(call('ZRANGEBYSCORE', key.resting, '-inf', now, 'LIMIT', 0, 256)) do
    call('ZREM', key.resting, name)
    host_named(name)
  end
end
