-- Runs one of sysbench's own tests and logs each event as `pgbench --log` does.
-- It ends once the file `stop` appears in the working directory.

require(os.getenv("SYSBENCH_TEST"))

local ffi = require("ffi")
ffi.cdef([[
struct logged_time { long seconds; long micros; };
int gettimeofday(struct logged_time *time, void *zone);
int access(const char *path, int mode);
]])

local EVENTS_BETWEEN_CHECKS = 32

local test_init, test_event, test_done = thread_init, event, thread_done
local time = ffi.new("struct logged_time")
local events = 0
local log

local function now()
   ffi.C.gettimeofday(time, nil)
   return tonumber(time.seconds), tonumber(time.micros)
end

function thread_init()
   test_init()
   log = assert(io.open("log." .. sysbench.tid, "w"))
end

function event()
   local start_seconds, start_micros = now()
   test_event()
   local seconds, micros = now()
   local latency = (seconds - start_seconds) * 1e6 + micros - start_micros
   log:write(string.format("0 0 %d 0 %d %d\n", latency, seconds, micros))
   events = events + 1
   if events == 1 then
      log:flush()
   end
   return events % EVENTS_BETWEEN_CHECKS == 0 and ffi.C.access("stop", 0) == 0
end

function thread_done()
   log:close()
   test_done()
end
