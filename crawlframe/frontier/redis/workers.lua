-- Workers: who is alive, and what becomes of what the others held.

local function remove_worker(worker, has_died)
  if call('ZREM', key.workers, worker) == 0 then return end
  hand_back_all(worker, {}, has_died)
  drop_holds(worker)
  call('ZREM', key.hungry, worker)
  for _, name in ipairs({'members', 'votes', 'reports'}) do call('HDEL', key[name], worker) end
  if state.start == worker then set('start', nil) end
end

local function forget_worker(worker, has_died)
  remove_worker(worker, has_died)
  call('HDEL', key.batches, worker)
end

-- After a silence it may be Redis that was away, so every worker gets its full time to be heard from again.
local function bury_the_dead()
  if now - (state.called or now) > ask.lease / 2 then
    for _, worker in each(call('ZRANGE', key.workers, 0, -1)) do
      call('ZADD', key.workers, 'GT', now + ask.lease, worker)
    end
  end
  set('called', now)
  for _, worker in each(call('ZRANGEBYSCORE', key.workers, '-inf', now)) do
    remove_worker(worker, true)
    call('HSET', key.batches, worker, -tonumber(call('HGET', key.batches, worker) or 1))  -- it may only be paused
  end
end

-- A batch counts only if it follows the last one. Otherwise a reply was lost, the worker was taken for dead, or Redis
-- has gone back in time: the worker must then state all that it holds, and the rest is taken from it.
local function is_in_step()
  local last = tonumber(call('HGET', key.batches, me) or 0)
  if ask.batch <= math.abs(last) or not (ask.holds_only or ask.after == last) then return false end
  call('ZADD', key.workers, now + ask.lease, me)
  call('HSET', key.batches, me, ask.batch)
  if ask.holds_only then
    local kept = {}
    for _, id in ipairs(ask.holds_only) do kept[id] = true end
    if last > 0 then
      hand_back_all(me, kept, false)
      drop_holds(me)
    end
    reply.last, reply.was_dead = math.abs(last), last < 0 or nil
  end
  return true
end

-- Each run of a finished crawl is a new round, in which start() is read anew.
local function enter_round(round)
  if round > tonumber(state.round or 0) then
    set('round', round)
    call('UNLINK', key.starts)
  end
end
