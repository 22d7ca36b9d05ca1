-- What a crawl has only once, in shard 0: rounds, cookies, stats, the lease of start(), and its end.

local DONE, FAILED = 'done', 'failed'  -- or else `state.start` is the worker that reads it, or nothing

local function join(joining)
  reply.was_finished = state.finished
  reply.is_new = not state.round
  if state.finished and not joining.only_to_close then
    call('UNLINK', key.cookies, key.jar, key.stats, key.votes)
    for _, name in ipairs({'finished', 'start', 'start_runs'}) do set(name, nil) end
    enter_round(state.round + 1)
  elseif state.start == FAILED and call('ZCARD', key.workers) == 1 then
    set('start', nil)
  end
  enter_round(1)
  set('stopped', nil)
end

local function put_cookies(cookies, only_if_missing)
  for identity, text in pairs(cookies or {}) do
    if not only_if_missing or call('HEXISTS', key.jar, identity) == 0 then
      call('ZADD', key.cookies, advance('cookies'), identity)
      call('HSET', key.jar, identity, me .. ' ' .. text)
    end
  end
end

local function get_cookies(since)
  reply.cookies = {}
  for _, identity in each(call('ZRANGEBYSCORE', key.cookies, '(' .. since, '+inf')) do
    local worker, text = string.match(call('HGET', key.jar, identity), '^(%S+) (.*)$')
    if worker ~= me then reply.cookies[identity] = text end
  end
end

local function merge_stats(change)
  if change.number <= tonumber(call('HGET', key.reports, me) or 0) then return end
  call('HSET', key.reports, me, change.number)
  for name, text in pairs(change.replaced) do call('HSET', key.stats, name, text) end
  for sign, values in pairs({[1] = change.largest, [-1] = change.smallest}) do
    for name, text in pairs(values) do
      local old = tonumber(call('HGET', key.stats, name) or '')
      if not old or sign * (tonumber(text) or old) > sign * old then call('HSET', key.stats, name, text) end
    end
  end
  for name, text in pairs(change.added) do
    redis.pcall('HINCRBYFLOAT', key.stats, name, text)  -- another worker may have made it something else
  end
end

local function tend_start(news)
  if state.start == me and (news == DONE or news == FAILED) then
    set('start', news)
  elseif not state.start and news == 'wanted' then
    set('start', me)
    count('start_runs', 1)
  end
end

-- The crawl ends when every worker is willing to, having seen it in the same state.
local function count_vote(vote)
  if not vote then return call('HDEL', key.votes, me) end
  call('HSET', key.votes, me, cjson.encode(vote))
  if state.paused or open_count() > 0 or vote.number ~= digits(state.number or 0) then return end
  local reason = 'finished'
  for _, worker in each(call('ZRANGE', key.workers, 0, -1)) do
    local other = cjson.decode(call('HGET', key.votes, worker) or '{}')
    if other.seen ~= vote.seen then return end
    reason = other.reason or reason
  end
  if state.start == DONE then set('finished', reason) end
  if state.start == FAILED then set('stopped', 'start_error') end
end

local function control(orders)
  if orders.join then join(orders.join) end
  if orders.arguments then
    if state.finished or not state.arguments then set('arguments', orders.arguments) end
    reply.arguments = state.arguments
  end
  if orders.member then call('HSET', key.members, me, orders.member) end
  if orders.watch then set('watched', math.max(tonumber(state.watched or 0), now + orders.watch)) end
  if orders.stop then set('dismissed', now) end
  if orders.reopen then advance('number') end  -- no vote counts that was cast before another shard got its requests
  if orders.reopen and state.finished then
    set('finished', nil)
    set('stopped', orders.reopen)
    call('DEL', key.votes)
  end
  -- What a worker has to say of an earlier round no longer counts.
  if me and (not ask.round or ask.round == tonumber(state.round)) then
    if orders.stats then merge_stats(orders.stats) end
    if orders.totals then reply.totals = call('HMGET', key.stats, unpack(orders.totals)) end
    if orders.since and tonumber(orders.since) < tonumber(state.cookies or 0) then get_cookies(orders.since) end
    tend_start(orders.start)
    count_vote(orders.vote)
  end
  reply.control = {
    round = tonumber(state.round), paused = state.paused, finished = state.finished, stopped = state.stopped,
    start = state.start, start_runs = tonumber(state.start_runs),
    watched = tonumber(state.watched or 0) > now or nil, dismissed = tonumber(state.dismissed),
  }
end
