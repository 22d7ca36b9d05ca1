-- The keys of a shard, and what all parts of the script share.
-- A change to what is stored, here or in entries.py, safecodec.py or valuetypes.py, needs a new FORMAT in crawls.py,
-- unless it only adds what may be missing. messages.py describes `ask` and `reply`.
--
-- state       hash  id (of the crawl), round, number (the last one given to a request), queued, starts (queued start
--                   requests), cookies (the version that its requests may depend on), called (when it was last used),
--                   paused, sealed (the round whose `starts` are removed), census ("CALLED COUNT" of its keys).
--                   In shard 0 also: finished, stopped (each a reason), start, start_runs, arguments, and two times:
--                   watched (by a monitor, until then), dismissed (all workers were told to leave)
-- queue       zset  entries in text order: "HOST PRIORITY LANE ID PAYLOAD", with no space between the middle three
-- later       zset  entries that may not be sent yet, by when they may
-- seen        set   fingerprints
-- outputs     hash  key -> owner. The children and claims of units that may run again
-- starts      set   keys of what start() has given in this round
-- hosts       hash  host -> JSON, as in hosts.lua
-- ready       zset  the tickets of hosts that can be leased from, in text order
-- resting     zset  hosts with requests, by when their delay and their rest end
-- busy        set   hosts that a worker has a hold on
-- leases      hash  id -> "WORKER DEATHS ALONE ENTRY". The worker is "-" for a suspect that waits
-- suspects    set   ids whose worker died, and that wait to run again
-- failed      hash  id -> JSON: host, url, reason, and the entry if it can be queued again
-- workers     zset  workers, by when they count as dead
-- batches     hash  worker -> the number of its last batch, negated once it has been taken for dead
-- receipts    hash  "DIRECTORY WORKER NUMBER" -> the worker's name. Accepted acks whose items are not yet in a feed
-- issued      hash  state directory -> how many receipts it has been given
-- hungry      zset  workers that got less than they asked for, by when that is forgotten
-- absent            never exists. A cluster thus refuses the whole script while the slot moves, and never half of it
-- In shard 0 only:
-- members     hash  worker -> JSON that describes it
-- votes       hash  worker -> the state of the crawl in which it is willing to end
-- cookies     zset  cookie identities by version
-- jar         hash  cookie identity -> "WORKER JSON". The attributes that start() gave the spider are kept alike
-- stats       hash  name -> JSON
-- reports     hash  worker -> the number of its last report of stats
-- watch       hash  worker -> JSON, with a format of its own. Only monitor/redis.py uses it

local call = redis.call
local ask = cjson.decode(ARGV[1])
local me = ask.worker
local reply = {}

local STATE = KEYS[1]
local prefix = string.sub(STATE, 1, -#'state' - 1)
local key = {}
for _, name in ipairs(KEYS) do key[string.sub(name, #prefix + 1)] = name end

local state = {}
local stored = call('HGETALL', STATE)
for at = 1, #stored, 2 do state[stored[at]] = stored[at + 1] end

local function census()
  return call('EXISTS', key.queue, key.later, key.seen, key.outputs, key.starts, key.hosts, key.ready, key.resting,
    key.leases, key.suspects, key.failed, key.receipts, key.jar)
end

-- Only this script removes those keys. A census counts unless a release that takes none has called since.
local counted_at, counted = string.match(state.census or '', '^(%d+) (%d+)$')
if state.id ~= ask.crawl or (counted and counted_at == state.called and census() < tonumber(counted)) then
  return '{"gone":true}'
end

-- A full server refuses a script's first write if that could take memory, and none after it. So a write that takes
-- none lets leases and acks through, which drain the queue. Only new requests have to wait for room.
local probe = redis.pcall('SET', key.absent, '', 'XX')
if type(probe) == 'table' and string.find(probe.err or '', 'OOM', 1, true) then
  reply.full = true
  call('DEL', key.absent)
end

local clock = call('TIME')
local microseconds = clock[1] * 1000000 + clock[2]
local now = math.floor(microseconds / 1000)
local changed = {}

local function set(name, value)
  if state[name] ~= value then state[name], changed[name] = value, true end
end

local function count(name, by)
  set(name, (state[name] or 0) + by)
end

local function digits(number)
  return string.format('%016.0f', number)
end

-- Numbers follow the clock, so that none is given twice even after Redis has gone back to an older snapshot.
local function advance(name)
  set(name, math.max((state[name] or 0) + 1, microseconds))
  return state[name]
end

local function save_state()
  set('census', (state.called or 0) .. ' ' .. census())
  local fields = {}
  for name in pairs(changed) do
    if state[name] then
      fields[#fields + 1] = name
      fields[#fields + 1] = state[name]
    else
      call('HDEL', STATE, name)
    end
  end
  if fields[1] then call('HSET', STATE, unpack(fields)) end
end

local function each(list)
  return ipairs(list or {})
end

local function report(list, value)
  reply[list] = reply[list] or {}
  table.insert(reply[list], value)
end
