-- One exchange with a shard: all that a worker, its heartbeat or `crawlframe job` has for it, in this order.

local function serve()
  if ask.leave then
    if call('ZCARD', key.workers) == 1 and call('ZSCORE', key.workers, me) then set('stopped', ask.leave) end
    if ask.is_finished and ask.round == tonumber(state.round) then call('UNLINK', key.starts) end
    return remove_worker(me, false)
  end
  if me then
    call('ZADD', key.workers, 'XX', now + ask.lease, me)
    if ask.predecessor then remove_worker(ask.predecessor, true) end
    bury_the_dead()
    if not ask.batch then return end  -- a heartbeat
    if not is_in_step() then
      reply.out_of_step = true
      return
    end
    enter_round(ask.round or 0)
  end

  put_cookies(ask.put_cookies, false)
  put_cookies(ask.spare_cookies, true)
  if ask.cookies then set('cookies', math.max(tonumber(state.cookies or 0), tonumber(ask.cookies))) end
  for _, child in each(ask.add) do add(child) end
  for _, failure in each(ask.failures) do set_aside(failure.id, failure) end
  for _, start in each(ask.starts) do call('SADD', key.starts, start) end
  for _, output in each(ask.forget) do call('HDEL', key.outputs, output) end
  for _, ending in each(ask.finish) do
    if not finish(ending) then
      reply.not_mine = reply.not_mine or {}
      table.insert(reply.not_mine, ending.id)
    end
  end
  if ask.paused ~= nil then set('paused', ask.paused and 'paused' or nil) end
  if ask.retry then retry_failed(ask.retry) end
  if ask.questions then
    reply.answers = {}
    for at, question in ipairs(ask.questions) do
      if question.start then
        reply.answers[at] = call('SISMEMBER', key.starts, question.start) == 0
      elseif question.release then
        reply.answers[at] = unclaim(question.owner, question.release)
      else
        reply.answers[at] = claim(question.owner, question.seen)
      end
    end
  end
  if ask.alone then mark_alone(ask.alone) end
  for name, stated in pairs(ask.hosts or {}) do declare(name, stated) end
  if ask.control then control(ask.control) end

  if ask.want and not state.paused then
    admit_due()
    wake_hosts()
    if ask.want == 0 then
      place_touched()
      reply.more = call('EXISTS', key.ready, key.suspects) > 0
    elseif lease_suspects(ask.want, ask.takes_suspect) then
      reply.more = true
    else
      lease_tasks(ask.want, ask.pace)
      reply.more = reply.more or (not ask.takes_suspect and call('EXISTS', key.suspects) == 1)
    end
    place_touched()
    if not reply.more then
      expect_first(key.resting)
      expect_first(key.later)
    end
  end
  reply.now = now
  reply.open, reply.starts = open_count(), tonumber(state.starts or 0)
  reply.hungry = call('ZCOUNT', key.hungry, now, '+inf')
  reply.number, reply.version = digits(state.number or 0), digits(state.cookies or 0)
end

serve()
save_hosts()
save_state()
return cjson.encode(reply)
