-- Requests: queueing, leasing and ending them.

local NOBODY = '-'
-- Most deaths have nothing to do with a request. So it runs alone only after this many, and one more sets it aside.
local MOST_DEATHS = 2
local MOST_PASSED_OVER = 64
local HUNGRY_MILLISECONDS = 1500

-- Give an entry's host, its id, and where its payload begins.
local function parts_of(entry)
  local space = string.find(entry, ' ', 1, true)
  return string.sub(entry, 1, space - 1), string.sub(entry, space + PRIORITY + 2, space + RANK), space + RANK + 2
end

local function count_queued(entry, by)
  local name, _, payload = parts_of(entry)
  local host = host_named(name)
  host.queued = host.queued + by
  count('queued', by)
  if string.sub(entry, payload, payload) == 's' then count('starts', by) end
end

local function enqueue(entry)
  if call('ZADD', key.queue, 0, entry) == 1 then count_queued(entry, 1) end
end

local function push(child)
  local number = advance('number')
  local entry = child.head .. digits(child.lifo and 2 ^ 53 - number or number) .. ' ' .. child.payload
  if child.wait then call('ZADD', key.later, now + child.wait, entry) else enqueue(entry) end
end

-- A worker that wakes after its round has ended can bring only outputs of start() that are done.
local function is_start_due(name)
  local round = ask.round or 0
  local has_ended = round < tonumber(state.round or 0) or round == tonumber(state.sealed)
  return not has_ended and call('SISMEMBER', key.starts, name) == 0
end

local function take_start(name)
  return is_start_due(name) and call('SADD', key.starts, name) == 1
end

local function is_new(child)
  if child.start then return is_start_due(child.start) end
  if child.output then return call('HEXISTS', key.outputs, child.output) == 0 end
  for _, fingerprint in ipairs(child.seen) do
    if call('SISMEMBER', key.seen, fingerprint) == 0 then return true end
  end
  return false
end

local function note_if_new(child)
  if child.start then return take_start(child.start) end
  if child.output then return call('HSETNX', key.outputs, child.output, '') == 1 end
  return call('SADD', key.seen, unpack(child.seen)) > 0
end

local function add(child, place)
  if reply.full and is_new(child) then return report('refused', place) end
  if note_if_new(child) then return push(child) end
  reply.dropped = (reply.dropped or 0) + (child.seen and 1 or 0)
  if child.seen and ask.wants_duplicate then reply.duplicate = child.payload end
end

local function admit_due()
  for _, entry in each(call('ZRANGEBYSCORE', key.later, '-inf', now, 'LIMIT', 0, 256)) do
    call('ZREM', key.later, entry)
    enqueue(entry)
  end
end

-- The owner may claim the same fingerprints again, until its unit is done and they are forgotten as outputs.
local function claim(owner, fingerprints)
  local is_granted = false
  for _, fingerprint in ipairs(fingerprints) do
    if call('SADD', key.seen, fingerprint) == 1 then call('HSET', key.outputs, fingerprint, owner) end
    is_granted = is_granted or call('HGET', key.outputs, fingerprint) == owner
  end
  return is_granted
end

local function unclaim(owner, fingerprint)
  if call('HGET', key.outputs, fingerprint) ~= owner then return false end
  call('HDEL', key.outputs, fingerprint)
  call('SREM', key.seen, fingerprint)
  return true
end

local function read_lease(text)
  local worker, deaths, alone, at = string.match(text, '^(%S+) (%d+) (%d) ()')
  return {worker = worker, deaths = tonumber(deaths), alone = alone == '1', entry = string.sub(text, at)}
end

local function lease_of(id)
  local text = call('HGET', key.leases, id)
  return text and read_lease(text)
end

-- `deaths` counts the workers that died with the request. Beyond MOST_DEATHS, only one in which it ran alone counts.
local function write_lease(id, worker, deaths, alone, entry)
  call('HSET', key.leases, id, worker .. ' ' .. deaths .. (alone and ' 1 ' or ' 0 ') .. entry)
end

local function set_aside(id, failure)
  if call('HSET', key.failed, id, cjson.encode(failure)) == 1 then
    local host = host_named(failure.host)
    host.failed = host.failed + 1
  end
end

local function take_from_failed(id, failure)
  call('HDEL', key.failed, id)
  local host = host_named(failure.host)
  host.failed = host.failed - 1
end

local function hand_back(id, lease, has_died)
  local deaths = lease.deaths + ((has_died and (lease.alone or lease.deaths < MOST_DEATHS)) and 1 or 0)
  if deaths > 0 and deaths <= MOST_DEATHS then
    write_lease(id, NOBODY, deaths, false, lease.entry)
    call('SADD', key.suspects, id)
    return
  end
  call('HDEL', key.leases, id)
  if deaths == 0 then return enqueue(lease.entry) end
  local reason = deaths .. ' workers died while they ran it'
  set_aside(id, {host = parts_of(lease.entry), reason = reason, entry = lease.entry})
end

local function hand_back_all(worker, kept, has_died)
  local all = call('HGETALL', key.leases)
  for at = 1, #all, 2 do
    local lease = read_lease(all[at + 1])
    if lease.worker == worker and not kept[all[at]] then hand_back(all[at], lease, has_died) end
  end
end

-- Only the worker that has the lease can end it, so one run of a request counts, however many there were.
local function end_lease(ack)
  local id, lease = ack.id, lease_of(ack.id)
  if not lease or lease.worker ~= me then return false end
  if ack.incomplete then
    hand_back(id, lease, false)
    return true
  end
  call('HDEL', key.leases, id)
  local name, _, payload = parts_of(lease.entry)
  if ack.successor then push(ack.successor) end
  if ack.reason then
    local entry = string.sub(lease.entry, 1, payload - 1) .. ack.payload
    set_aside(id, {host = name, reason = ack.reason, entry = entry})
  elseif not ack.handed_on then
    local host = host_named(name)
    host.done = host.done + 1
  end
  return true
end

-- Return whether the ack is accepted. One with a receipt gets the same answer when it is sent again.
local function accept(ack)
  if ack.receipt and call('HEXISTS', key.receipts, ack.receipt) == 1 then return true end
  if not (ack.start and take_start(ack.start) or ack.id and end_lease(ack)) then return false end
  if ack.receipt then
    call('HSET', key.receipts, ack.receipt, ask.name)
    call('HINCRBY', key.issued, string.match(ack.receipt, '^%S+'), 1)
  end
  return true
end

local function list_receipts(directory)
  reply.receipt_count = tonumber(call('HGET', key.issued, directory) or 0)
  for _, receipt in ipairs(call('HKEYS', key.receipts)) do
    if string.match(receipt, '^%S+') == directory then report('receipts', receipt) end
  end
end

local function retry_failed(ids)
  reply.retried = 0
  for _, id in ipairs(ids) do
    local failure = cjson.decode(call('HGET', key.failed, id) or '{}')
    if failure.entry then
      take_from_failed(id, failure)
      enqueue(failure.entry)
      advance('number')
      reply.retried = reply.retried + 1
    end
  end
end

-- Tell whether any was leased. A worker takes one at most of those that have to run alone.
local function lease_suspects(want, takes_suspect)
  for _, id in each(call('SRANDMEMBER', key.suspects, want)) do
    local lease = lease_of(id)
    if not lease then
      call('SREM', key.suspects, id)
    elseif lease.deaths < MOST_DEATHS or (takes_suspect and not reply.suspect) then
      call('SREM', key.suspects, id)
      write_lease(id, me, lease.deaths, false, lease.entry)
      if lease.deaths < MOST_DEATHS then report('reruns', lease.entry) else reply.suspect = lease.entry end
    end
  end
  return reply.reruns or reply.suspect
end

local function mark_alone(id)
  local lease = lease_of(id)
  reply.alone = lease and lease.worker == me
  if reply.alone then write_lease(id, me, lease.deaths, true, lease.entry) end
end

-- Each hungry worker gets its share of a host. The one that frees a permit would otherwise always take it again.
local function lease_tasks(want, pace)
  call('ZREMRANGEBYSCORE', key.hungry, '-inf', now)
  call('ZADD', key.hungry, now + HUNGRY_MILLISECONDS, me)
  local sharers, tasks, spares, passed_over = call('ZCARD', key.hungry), {}, {}, 0
  while #tasks < want and passed_over < MOST_PASSED_OVER do
    place_touched()
    local ticket = call('ZRANGE', key.ready, passed_over, passed_over)[1]
    if not ticket then break end
    local name = name_on(ticket)
    local host = host_named(name)
    host.limit, host.delay = host.limit or pace[1], host.delay or pace[2]
    if size_of(host.holds[me]) >= math.ceil(host.limit / sharers) then
      passed_over = passed_over + 1
    else
      local entry, hold = head_of(name), hold_on(name, host)
      local _, id = parts_of(entry)
      call('ZREM', key.queue, entry)
      count_queued(entry, -1)
      write_lease(id, me, 0, false, entry)
      if host.delay == 0 and total(host, 'waiting') == 0 then  -- a permit with the lease saves a round trip
        hold.held, spares[name] = hold.held + 1, host.limit
      else
        hold.promised = hold.promised + 1
      end
      tasks[#tasks + 1] = entry
    end
  end
  reply.tasks, reply.spares = tasks, spares
  reply.more = #tasks == want
  if reply.more then call('ZREM', key.hungry, me) end
end

local function open_count()
  return (state.queued or 0) + call('ZCARD', key.later) + call('HLEN', key.leases)
end

local function expect_first(zset)
  local first = call('ZRANGE', zset, 0, 0, 'WITHSCORES')
  if first[2] then expect(tonumber(first[2])) end
end
