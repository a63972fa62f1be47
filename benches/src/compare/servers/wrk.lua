-- Posts the bodies in the file that is the first argument, one a line, in turn and for ever.
local requests, sent = {}, 0

function init(arguments)
  for body in io.lines(arguments[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, { ["Content-Type"] = "application/json" }, body)
  end
end

function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end

-- The last line: answers, failures, and in microseconds the run, the median and the 99th percentile.
function done(summary, latency)
  local errors = summary.errors
  local failures = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print(string.format("[%d,%d,%d,%d,%d]",
    summary.requests, failures, summary.duration, latency:percentile(50), latency:percentile(99)))
end
