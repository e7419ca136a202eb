// The shapes that run within one process, on Go's standard library.
package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"
	"unsafe"
)

func countMessage(buffer []byte) {
	check(len(buffer) == size && buffer[size-1] == '\n')
	buffer[size-1] = 0
	ops.add(1)
}

func spawn(n int, body func()) {
	for range n {
		go body()
	}
}

func repeat(worth int, round func()) {
	for {
		round()
		ops.add(worth)
	}
}

func many(step func()) { spawn(count, func() { repeat(1, step) }) }

// ---- Tasks, combinators and timers ----

func post() {
	ops.add(1)
	go post()
}

func join() {
	result := make(chan int, 1)
	repeat(1, func() {
		go func() { result <- 1 }()
		<-result
	})
}

// The goroutines of a round all wait at a gate before it opens.
func gated(newGate func() (<-chan struct{}, func())) {
	var started, ended sync.WaitGroup
	repeat(count, func() {
		gate, open := newGate()
		started.Add(count)
		ended.Add(count)
		spawn(count, func() {
			started.Done()
			<-gate
			ended.Done()
		})
		started.Wait()
		open()
		ended.Wait()
	})
}

func tasks() {
	gated(func() (<-chan struct{}, func()) {
		gate := make(chan struct{})
		return gate, func() { close(gate) }
	})
}

func cancel() {
	gated(func() (<-chan struct{}, func()) {
		scope, stop := context.WithCancel(context.Background())
		return scope.Done(), stop
	})
}

func skynetNode(parent chan<- int, first, size int) {
	if size == 1 {
		parent <- first
		return
	}
	results, sum := make(chan int, fanOut), 0
	for i := range fanOut {
		go skynetNode(results, first+i*size/fanOut, size/fanOut)
	}
	for range fanOut {
		sum += <-results
	}
	parent <- sum
}

func skynet() {
	result := make(chan int, 1)
	repeat(count, func() {
		skynetNode(result, 0, count)
		check(<-result == count*(count-1)/2)
	})
}

// A new goroutine has already waited for its turn, which is all that a yield does.
func allOf() {
	var ended sync.WaitGroup
	repeat(count, func() {
		ended.Add(count)
		spawn(count, ended.Done)
		ended.Wait()
	})
}

func anyOf() {
	last := make(chan int, 1)
	if count == 2 {
		first := make(chan int, 1)
		repeat(count, func() {
			last <- 1
			select {
			case <-first:
				check(false)
			case <-last:
			}
		})
	}
	cases := make([]reflect.SelectCase, count)
	for i := range cases {
		last = make(chan int, 1)
		cases[i] = reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(last)}
	}
	repeat(count, func() {
		last <- 1
		chosen, _, _ := reflect.Select(cases)
		check(chosen == count-1)
	})
}

func deepAll(depth int) {
	if depth == 0 {
		runtime.Gosched()
		return
	}
	var beside sync.WaitGroup
	beside.Add(1)
	go beside.Done()
	deepAll(depth - 1)
	beside.Wait()
}

func nest(parent context.Context, depth int, timed bool) {
	if depth == 0 {
		runtime.Gosched()
		return
	}
	var child context.Context
	var stop func()
	if timed {
		child, stop = context.WithTimeout(parent, time.Duration(10+depth)*time.Second)
	} else {
		child, stop = context.WithCancel(parent)
	}
	nest(child, depth-1, timed)
	stop()
}

var randomState uint64 = 1

func randomBelow(bound uint64) int {
	randomState = randomState*6364136223846793005 + 1
	return int((randomState >> 32) * bound >> 32)
}

func farDelay() time.Duration { return time.Duration(10e6+randomBelow(50e6)) * time.Microsecond }

func newTimers() []*time.Timer {
	timers := make([]*time.Timer, count)
	for i := range timers {
		timers[i] = time.AfterFunc(farDelay(), func() {})
	}
	return timers
}

func armAndCancel() {
	timers := newTimers()
	repeat(count, func() {
		for _, timer := range timers {
			timer.Reset(farDelay())
		}
		for _, timer := range timers {
			check(timer.Stop())
		}
		runtime.Gosched()
	})
}

func rearm() {
	timers := newTimers()
	runtime.GC()
	repeat(batch, func() {
		for range batch {
			check(timers[randomBelow(uint64(count))].Reset(farDelay()))
		}
		runtime.Gosched()
	})
}

func timerFire() {
	var fired sync.WaitGroup
	fired.Add(count)
	fire := fired.Done
	for i := range count {
		time.AfterFunc(time.Duration(randomBelow(0.5e6))*time.Microsecond, fire)
		if i%batch == 0 {
			runtime.Gosched() // Keeps due timers from piling up as goroutines.
		}
	}
	fired.Wait()
	ops.add(count)
}

func timerLate() {
	const asked = 200 * time.Microsecond
	late := make([]time.Duration, count)
	for i := range late {
		began := time.Now()
		time.Sleep(asked)
		late[i] = time.Since(began) - asked
	}
	slices.Sort(late)
	report(float64(late[count/2])/1e3, "us late")
	os.Exit(0)
}

func rssBytes() int {
	var size, pages int
	must(fmt.Sscan(string(must(os.ReadFile("/proc/self/statm"))), &size, &pages))
	return pages * os.Getpagesize()
}

func idle() {
	var parked sync.WaitGroup
	parked.Add(count)
	before := rssBytes()
	spawn(count, func() {
		parked.Done()
		time.Sleep(time.Hour)
	})
	parked.Wait()
	report(float64(rssBytes()-before)/float64(count), "bytes")
	os.Exit(0)
}

func race() {
	request, reply := make(chan int, 1), make(chan int, 1)
	go func() {
		for number := range request {
			reply <- number
		}
	}()
	for i, timer := 0, time.NewTimer(time.Second); ; i++ {
		request <- i
		timer.Reset(time.Second)
		select {
		case number := <-reply:
			check(number == i)
		case <-timer.C:
			check(false)
		}
		ops.add(1)
	}
}

// ---- Locks, barriers and channels ----

type semaphore chan struct{}

func (s semaphore) Lock()   { s <- struct{}{} }
func (s semaphore) Unlock() { <-s }

func hold(lock sync.Locker) {
	many(func() {
		lock.Lock()
		runtime.Gosched()
		lock.Unlock()
	})
}

func shareMutex() {
	var lock sync.Mutex
	holders := 0
	spawn(threads, func() {
		for own := new(meter); ; own.add(1) {
			lock.Lock()
			holders++
			lock.Unlock()
		}
	})
}

func shareUnits() {
	s := make(semaphore, units)
	spawn(threads, func() {
		for own := new(meter); ; own.add(1) {
			s.Lock()
			s.Unlock()
		}
	})
}

func meet() {
	cond, arrived := sync.NewCond(new(sync.Mutex)), 0
	spawn(count, func() {
		for cond.L.Lock(); ; ops.add(1) {
			if arrived++; arrived < count {
				cond.Wait()
			} else {
				arrived = 0
				cond.Broadcast()
			}
		}
	})
}

func items[Item any](room, senders, receivers int, timed bool) {
	channel := make(chan Item, room)
	spawn(senders, func() {
		for item := *(*Item)(unsafe.Pointer(&message[0])); ; {
			channel <- item
		}
	})
	spawn(receivers, func() {
		var item Item
		limit := time.NewTimer(time.Hour)
		for own := new(meter); ; own.add(1) {
			if timed {
				limit.Reset(10 * time.Second)
				select {
				case item = <-channel:
				case <-limit.C:
				}
			} else {
				item = <-channel
			}
			last := (*byte)(unsafe.Add(unsafe.Pointer(&item), size-1))
			check(*last == '\n')
			*last = 0
		}
	})
}

func channel(room, senders, receivers int, timed bool) {
	map[int]func(int, int, int, bool){
		1: items[[1]byte], 8: items[[8]byte], 64: items[[64]byte], 512: items[[512]byte],
		4096: items[[4096]byte],
	}[size](room, senders, receivers, timed)
}

// ---- Threads. Only the ring keeps its goroutines on threads of their own. ----

func ring() {
	stations := make([]chan int, threads)
	for i := range stations {
		stations[i] = make(chan int, count)
	}
	for token := range count {
		stations[token%threads] <- token
	}
	for i, in := range stations {
		go func() {
			runtime.LockOSThread()
			own, out := new(meter), stations[(i+1)%threads]
			for token := range in {
				own.add(1)
				out <- token
			}
		}()
	}
}

func postRemote() {
	jobs, next := make(chan func(), 1<<16), 0
	go func() {
		for i := range count {
			jobs <- func() { check(i == next) }
		}
	}()
	for ; ; next++ {
		(<-jobs)()
		ops.add(1)
	}
}

func active() {
	calls := make(chan chan int, count)
	spawn(count, func() {
		for reply := make(chan int, 1); ; <-reply {
			calls <- reply
		}
	})
	repeat(1, func() { <-calls <- 1 })
}

// ---- Streams and datagrams ----

var listener net.Listener
var pairsMade int

func connect() (near, far net.Conn) {
	if pairsMade++; listener == nil || pairsMade%pairsForAPort == 0 {
		listener = listen("127.0.0.1:0")
	}
	dialer := net.Dialer{KeepAlive: -1}
	near = must(dialer.Dial("tcp4", listener.Addr().String()))
	near.(*net.TCPConn).SetLinger(0)
	return near, must(listener.Accept())
}

func tcpPair() (near, far net.Conn) {
	near, far = connect()
	far.(*net.TCPConn).SetLinger(0)
	return
}

func unixPair() (near, far net.Conn)     { return unixPairOf(syscall.SOCK_STREAM) }
func datagramPair() (near, far net.Conn) { return unixPairOf(syscall.SOCK_DGRAM) }

func unixPairOf(kind int) (near, far net.Conn) {
	ends := must(syscall.Socketpair(syscall.AF_UNIX, kind, 0))
	open := func(fd int) net.Conn { return must(net.FileConn(os.NewFile(uintptr(fd), ""))) }
	return open(ends[0]), open(ends[1])
}

var tlsSettings = sync.OnceValue(func() *tls.Config {
	certificate := must(tls.LoadX509KeyPair(os.Getenv("BENCH_CERT"), os.Getenv("BENCH_KEY")))
	return &tls.Config{
		Certificates: []tls.Certificate{certificate}, InsecureSkipVerify: true,
		SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true,
		CurvePreferences: []tls.CurveID{tls.X25519},
	}
})

func secure(near, far net.Conn) (net.Conn, net.Conn) {
	client, server := tls.Client(near, tlsSettings()), tls.Server(far, tlsSettings())
	accepted := make(chan error)
	go func() { accepted <- server.Handshake() }()
	check(client.Handshake() == nil && <-accepted == nil)
	return client, server
}

func tlsPair() (near, far net.Conn) { return secure(tcpPair()) }

func reconnect(securely bool) {
	repeat(1, func() {
		near, far := connect()
		if securely {
			secure(near, far)
		}
		near.Close()
		far.Close()
	})
}

// Makes the function that takes the next message from a stream.
type reading func(in io.Reader) func() []byte

func whole(in io.Reader) func() []byte {
	buffer := make([]byte, size)
	return func() []byte { return buffer[:must(io.ReadFull(in, buffer))] }
}

func inTime(in io.Reader) func() []byte {
	next := whole(in)
	return func() []byte {
		in.(net.Conn).SetReadDeadline(time.Now().Add(10 * time.Second))
		return next()
	}
}

func line(in io.Reader) func() []byte {
	lines := bufio.NewReaderSize(in, size)
	return func() []byte { return must(lines.ReadSlice('\n')) }
}

func ask(next func() []byte, out io.Writer) {
	for {
		must(out.Write(message))
		countMessage(next())
	}
}

func answer(next func() []byte, out io.Writer) {
	for {
		must(out.Write(next()))
	}
}

func roundTrips(pair func() (net.Conn, net.Conn), read reading) {
	near, far := make([]net.Conn, count), make([]net.Conn, count)
	for i := range count {
		near[i], far[i] = pair()
	}
	for i := range count {
		go ask(read(near[i]), near[i])
		go answer(read(far[i]), far[i])
	}
}

type halves struct{ net.Conn }

func (h halves) Write(data []byte) (int, error) {
	parts := net.Buffers{data[:size/2], data[size/2:]}
	n, err := parts.WriteTo(h.Conn)
	return int(n), err
}

func gatheringPair() (near, far net.Conn) {
	near, far = tcpPair()
	return halves{near}, halves{far}
}

// Copies what passes it, as a transformation must.
type layered struct {
	net.Conn
	in, out []byte
}

func (l layered) Read(data []byte) (int, error) {
	n, err := l.Conn.Read(l.in[:min(len(data), piece)])
	return copy(data, l.in[:n]), err
}

func (l layered) Write(data []byte) (int, error) {
	for rest := data; len(rest) > 0; {
		rest = rest[must(l.Conn.Write(l.out[:copy(l.out, rest)])):]
	}
	return len(data), nil
}

func layeredPair() (near, far net.Conn) {
	wrap := func(c net.Conn) net.Conn { return layered{c, make([]byte, piece), make([]byte, piece)} }
	near, far = tcpPair()
	return wrap(near), wrap(far)
}

func relayedPair() (near, far net.Conn) {
	near, front := tcpPair()
	back, far := tcpPair()
	go io.Copy(back, front)
	go io.Copy(front, back)
	return
}

func pipes() {
	farIn, nearOut, _ := os.Pipe()
	nearIn, farOut, _ := os.Pipe()
	go answer(whole(farIn), farOut)
	ask(whole(nearIn), nearOut)
}

func descriptors() {
	near, far := unixPair()
	rights, buffer, control := syscall.UnixRights(2), make([]byte, size), make([]byte, 64)
	for {
		_, _, err := near.(*net.UnixConn).WriteMsgUnix(message, rights, nil)
		n, used, _, _, _ := far.(*net.UnixConn).ReadMsgUnix(buffer, control)
		headers := must(syscall.ParseSocketControlMessage(control[:used]))
		check(err == nil && syscall.Close(must(syscall.ParseUnixRights(&headers[0]))[0]) == nil)
		countMessage(buffer[:n])
	}
}

func flood() {
	near, far := tcpPair()
	go func() {
		for out := bufio.NewWriterSize(near, piece); ; ops.add(1) {
			must(out.Write(message))
		}
	}()
	for buffer := make([]byte, piece); ; {
		must(far.Read(buffer))
	}
}

// Callers put their number into a request, and wait for the reply that `next` finds it in.
func numberedCalls(send func([]byte), next func() []byte, numberAt int) {
	replies, answered := make([][]byte, count), make([]chan struct{}, count)
	for i := range count {
		request := bytes.Clone(message)
		binary.LittleEndian.PutUint32(request[numberAt:], uint32(i))
		replies[i], answered[i] = make([]byte, size), make(chan struct{}, 1)
		go func() {
			for {
				send(request)
				<-answered[i]
				countMessage(replies[i])
			}
		}()
	}
	for {
		reply := next()
		i := binary.LittleEndian.Uint32(reply[numberAt:])
		copy(replies[i], reply)
		answered[i] <- struct{}{}
	}
}

func frames() {
	near, far := tcpPair()
	go echoBytes(far, piece)
	requests := make(chan []byte, count)
	go func() {
		for out := bufio.NewWriterSize(near, piece); ; {
			must(out.Write(<-requests))
			if len(requests) == 0 {
				runtime.Gosched() // Lets the other callers add theirs.
			}
			if len(requests) == 0 {
				check(out.Flush() == nil)
			}
		}
	}()
	binary.LittleEndian.PutUint32(message, uint32(size))
	in := bufio.NewReaderSize(near, max(size, piece))
	numberedCalls(func(request []byte) { requests <- request }, func() []byte {
		frame := must(in.Peek(int(binary.LittleEndian.Uint32(must(in.Peek(4))))))
		in.Discard(len(frame))
		return frame
	}, 4)
}

func answerDatagrams(far *net.UDPConn) {
	for buffer := make([]byte, size); ; {
		n, from, _ := far.ReadFromUDPAddrPort(buffer)
		must(far.WriteToUDPAddrPort(buffer[:n], from))
	}
}

// The standard library would open the member on every interface.
func multicast() {
	group, loopback := [4]byte{239, 255, 0, 1}, [4]byte{127, 0, 0, 1}
	fd := must(syscall.Socket(syscall.AF_INET, syscall.SOCK_DGRAM, 0))
	check(syscall.Bind(fd, &syscall.SockaddrInet4{Addr: group}) == nil)
	membership := syscall.IPMreq{Multiaddr: group, Interface: loopback}
	check(syscall.SetsockoptIPMreq(fd, syscall.IPPROTO_IP, syscall.IP_ADD_MEMBERSHIP, &membership) == nil)
	member := must(net.FilePacketConn(os.NewFile(uintptr(fd), ""))).(*net.UDPConn)
	go answerDatagrams(member)
	near := must(net.ListenUDP("udp4", &net.UDPAddr{IP: loopback[:]})) // So it sends through lo.
	for next, to := whole(near), member.LocalAddr().(*net.UDPAddr).AddrPort(); ; {
		must(near.WriteToUDPAddrPort(message, to))
		countMessage(next())
	}
}

func udpClient() net.Conn {
	far := must(net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	go answerDatagrams(far)
	return must(net.Dial("udp4", far.LocalAddr().String()))
}

func udp() {
	for range count {
		near := udpClient()
		go ask(whole(near), near)
	}
}

func udpCalls() {
	near := udpClient()
	numberedCalls(func(request []byte) { must(near.Write(request)) }, whole(near), 0)
}

// ---- Files, the system and clients ----

func pieces(move func(*os.File, []byte, int64) (int, error)) {
	file, at := must(os.OpenFile("data", os.O_RDWR, 0)), 0
	repeat(1, func() {
		check(must(move(file, message, int64(at))) == size)
		if at += size; at+size > fileSpan || at >= 1024*size {
			at = 0
		}
	})
}

func fileStream() {
	for in := bufio.NewReaderSize(nil, piece); ; {
		file := must(os.Open("data"))
		for in.Reset(file); ; ops.add(1) {
			if _, err := io.ReadFull(in, message); err != nil {
				break
			}
		}
		file.Close()
	}
}

// As sley's: whole or not at all, even after a crash.
func copyFile() {
	from, to := must(os.Open("message.txt")), must(os.CreateTemp(".", ""))
	check(must(io.Copy(to, from)) == int64(size) && to.Sync() == nil)
	check(from.Close() == nil && to.Close() == nil && os.Rename(to.Name(), "copy") == nil)
}

func makeAndRemove() {
	file := must(os.CreateTemp(".", ""))
	check(file.Close() == nil && os.Remove(file.Name()) == nil)
}

func realPath() { must(filepath.EvalSymlinks(must(filepath.Abs("data")))) }

func awaitSignal() {
	caught := make(chan os.Signal, 1)
	signal.Notify(caught, syscall.SIGUSR1)
	repeat(1, func() {
		syscall.Kill(os.Getpid(), syscall.SIGUSR1)
		<-caught
	})
}

func serverAddress() string { return "127.0.0.1:" + os.Getenv("BENCH_PORT") }

func fetch() {
	client := http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: count}}
	url := fmt.Sprintf("http://%s/%d.bin", serverAddress(), size)
	many(func() {
		response := must(client.Get(url))
		body := make([]byte, response.ContentLength)
		check(response.StatusCode == 200 && must(io.ReadFull(response.Body, body)) == size)
		response.Body.Close()
	})
}

// Each caller has a resolver, since one resolver merges equal queries.
func query() {
	dial := func(_ context.Context, network, _ string) (net.Conn, error) {
		return net.Dial(network, serverAddress())
	}
	spawn(count, func() {
		resolver := net.Resolver{PreferGo: true, Dial: dial}
		repeat(1, func() { must(resolver.LookupNetIP(context.Background(), "ip4", "one.test.")) })
	})
}

var shapes = map[string]func(){
	"yield":           func() { many(runtime.Gosched) },
	"post":            func() { spawn(count, post) },
	"skynet":          skynet,
	"timer-fire":      timerFire,
	"timer-late":      timerLate,
	"idle":            idle,
	"race":            race,
	"race-any":        race,
	"sequence":        func() { repeat(1, runtime.Gosched) },
	"join":            join,
	"tasks":           tasks,
	"cancel":          cancel,
	"all-of":          allOf,
	"any-of":          anyOf,
	"deep-all":        func() { repeat(count, func() { deepAll(count) }) },
	"deep-scope":      func() { repeat(count, func() { nest(context.Background(), count, false) }) },
	"deep-timeout":    func() { repeat(count, func() { nest(context.Background(), count, true) }) },
	"sleep":           func() { many(func() { time.Sleep(time.Millisecond) }) },
	"timers":          armAndCancel,
	"rearm":           rearm,
	"mutex":           func() { hold(new(sync.Mutex)) },
	"context":         readContext,
	"with":            with,
	"write-lock":      func() { hold(new(sync.RWMutex)) },
	"semaphore":       func() { hold(make(semaphore, units)) },
	"key":             meet,
	"event":           meet,
	"cond":            meet,
	"monitor":         meet,
	"channel":         func() { channel(capacity, count, 1, false) },
	"channel-timeout": func() { channel(1, count, 1, true) },
	"tcp":             func() { roundTrips(tcpPair, whole) },
	"tcp-timeout":     func() { roundTrips(tcpPair, inTime) },
	"until":           func() { roundTrips(tcpPair, line) },
	"writev":          func() { roundTrips(gatheringPair, whole) },
	"copy":            func() { roundTrips(relayedPair, whole) },
	"unix":            func() { roundTrips(unixPair, whole) },
	"tls":             func() { roundTrips(tlsPair, whole) },
	"layer":           func() { roundTrips(layeredPair, whole) },
	"pipe":            pipes,
	"pass-fd":         descriptors,
	"flood":           flood,
	"frames":          frames,
	"connect":         func() { reconnect(false) },
	"handshake":       func() { reconnect(true) },
	"udp":             udp,
	"unix-datagram":   func() { roundTrips(datagramPair, whole) },
	"multicast":       multicast,
	"udp-calls":       udpCalls,
	"file-read":       func() { pieces((*os.File).ReadAt) },
	"file-write":      func() { pieces((*os.File).WriteAt) },
	"file-stream":     fileStream,
	"open":            func() { repeat(1, func() { must(os.Open("data")).Close() }) },
	"stat":            func() { repeat(1, func() { must(os.Stat("data")) }) },
	"file-copy":       func() { repeat(1, copyFile) },
	"file-temp":       func() { repeat(1, makeAndRemove) },
	"set-mode":        func() { repeat(1, func() { check(os.Chmod("data", 0o644) == nil) }) },
	"real-path":       func() { repeat(1, realPath) },
	"list":            func() { repeat(count, func() { must(os.ReadDir(strconv.Itoa(count))) }) },
	"process":         func() { many(func() { check(exec.Command("/bin/true").Run() == nil) }) },
	"signal":          awaitSignal,
	"http":            fetch,
	"dns":             query,
	"line-echo":       func() { serveTCP(echoLines) },
	"tls-echo":        func() { serveTLS(echo) },
	"tls-line-echo":   func() { serveTLS(echoLines) },
	"busy-echo":       serveBusy,
	"loaded-echo":     serveLoaded,
	"framed-calls":    func() { serveTCP(makeCalls) },
	"proxy":           func() { serveTCP(relay) },
	"udp-echo":        serveUDP,
	"http-server":     serveHTTP,
	"http2-server":    serveHTTP,
	"web-post":        webPost,
	"web-file":        webFile,
	"aggregator":      serveAggregator,
}

// The others share a meter, so only these run on more than one thread.
var threadedShapes = map[string]func(){
	"shared-mutex":     shareMutex,
	"shared-semaphore": shareUnits,
	"lease":            lease,
	"read-lock":        readLock,
	"broadcast":        broadcast,
	"shared-channel":   func() { channel(sharedCapacity, max(threads/2, 1), (threads+1)/2, false) },
	"ring":             ring,
	"active":           active,
	"post-remote":      postRemote,
	"tcp-echo":         func() { serveTCP(echo) },
}
