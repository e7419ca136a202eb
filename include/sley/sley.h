/* All of sley. */
#ifndef SLEY_SLEY_H
#define SLEY_SLEY_H

#include <sley/active.h>
#include <sley/addr.h>
#include <sley/base.h>
#include <sley/blocking.h>
#include <sley/changes.h>
#include <sley/channel.h>
#include <sley/combine.h>
#include <sley/cond.h>
#include <sley/context.h>
#include <sley/copy.h>
#include <sley/demux.h>
#include <sley/event.h>
#include <sley/executor.h>
#include <sley/file.h>
#include <sley/future.h>
#include <sley/inspect.h>
#include <sley/key.h>
#include <sley/layer.h>
#include <sley/library.h>
#include <sley/loop.h>
#include <sley/monitor.h>
#include <sley/mutex.h>
#include <sley/op.h>
#include <sley/pipe.h>
#include <sley/pool.h>
#include <sley/process.h>
#include <sley/resolve.h>
#include <sley/scope.h>
#include <sley/semaphore.h>
#include <sley/signal.h>
#include <sley/sim.h>
#include <sley/socket.h>
#include <sley/strand.h>
#include <sley/stream.h>
#include <sley/task.h>
#include <sley/tcp.h>
#include <sley/terminal.h>
#include <sley/time.h>
#include <sley/udp.h>
#include <sley/unix.h>
#include <sley/watch.h>

#endif
