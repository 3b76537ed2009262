std = "luajit"
globals = { "event", "thread_done", "thread_init" }
read_globals = { "sysbench" }
