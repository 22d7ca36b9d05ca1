-- One exchange with a shard: all that a worker, its heartbeat or `crawlframe job` has for it, in this order.

local function serve()
  if ask.leave then
    if call('ZCARD', key.workers) == 1 and call('ZSCORE', key.workers, me) then set('stopped', ask.leave) end
    if ask.is_finished and ask.round == tonumber(state.round) then
      set('sealed', ask.round)
      call('UNLINK', key.starts)
    end
    return forget_worker(me, false)
  end
  if me then
    call('ZADD', key.workers, 'XX', now + ask.lease, me)
    if ask.predecessor then forget_worker(ask.predecessor, true) end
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
  for at, child in each(ask.add) do
    if child.failure then set_aside(child.failure.id, child.failure) else add(child, at - 1) end
  end
  for at, ack in each(not reply.refused and ask.acks) do
    if not accept(ack) then report('rejected', at - 1) end
  end
  for _, output in each(ask.forget) do call('HDEL', key.outputs, output) end
  for _, receipt in each(ask.settled) do call('HDEL', key.receipts, receipt) end
  if ask.receipts_of then list_receipts(ask.receipts_of) end
  if ask.paused ~= nil then set('paused', ask.paused and 'paused' or nil) end
  if ask.retry then retry_failed(ask.retry) end
  if ask.questions then
    reply.answers = {}
    for at, question in ipairs(ask.questions) do
      if question.start then
        reply.answers[at] = is_start_due(question.start)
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
