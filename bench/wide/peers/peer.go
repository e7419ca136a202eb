// The shapes on Go's standard library. The meter is that of meter.c.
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
	"reflect"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
	"unsafe"
)

const (
	batch          = 1000
	piece          = 64 << 10
	capacity       = 64
	sharedCapacity = 1024
	units          = 4
	fileSpan       = 32 << 20
	pairsForAPort  = 4096
	unsupported    = 3
)

var count, size, threads int
var length time.Duration
var message []byte

func check(ok bool) {
	if !ok {
		panic("check failed")
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// ---- The meter ----

type meter struct {
	left, goal, reported, lap int
	last                      time.Time
	_                         [64]byte
}

// For shapes that count on one thread at a time.
var ops meter

var laps struct {
	sync.Mutex
	first, began time.Time
	cpuBegan     int64
	total        int
}

func cpuNs() int64 {
	const processClock = 2
	var t syscall.Timespec
	syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, processClock, uintptr(unsafe.Pointer(&t)), 0)
	return t.Nano()
}

func addLap(n int, now time.Time) {
	laps.Lock()
	defer laps.Unlock()
	laps.total += n
	if laps.first.IsZero() {
		laps.first = now
	}
	if laps.began.IsZero() {
		if now.Sub(laps.first) >= 6*time.Millisecond || count >= 1000 {
			laps.total, laps.began, laps.cpuBegan = 0, now, cpuNs()
		}
	} else if wall, total := now.Sub(laps.began), float64(laps.total); wall >= length {
		fmt.Printf("%.3f %.3f\n", float64(cpuNs()-laps.cpuBegan)/total, float64(wall)/total)
		os.Exit(0)
	}
}

// A goroutine can be preempted in here, so the next lap is set first.
func (m *meter) endLap() {
	done, now := m.goal-m.left, time.Now()
	if m.lap == 0 {
		m.lap = count
	} else if now.Sub(m.last) < 100*time.Microsecond {
		m.lap *= 2
	}
	m.last, m.goal = now, done-done%count+m.lap
	m.left = m.goal - done
	if n := done - m.reported; done >= count {
		m.reported = done
		addLap(n, now)
	}
}

func (m *meter) add(n int) {
	if m.left -= n; m.left <= 0 {
		m.endLap()
	}
}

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

func far(i int) time.Duration { return time.Duration(10000000+i*7919%50000000) * 1000 }

func newTimers() []*time.Timer {
	timers := make([]*time.Timer, count)
	for i := range timers {
		timers[i] = time.AfterFunc(far(i), func() {})
	}
	return timers
}

func armAndCancel() {
	timers := newTimers()
	repeat(count, func() {
		for i, timer := range timers {
			timer.Reset(far(i))
		}
		for _, timer := range timers {
			check(timer.Stop())
		}
		runtime.Gosched()
	})
}

func rearm() {
	timers, i := newTimers(), 0
	repeat(batch, func() {
		for end := i + batch; i < end; i++ {
			timers[i*7919%count].Reset(far(i))
		}
		runtime.Gosched()
	})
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
		stations[i] = make(chan int, count*threads)
		for token := range count {
			stations[i] <- token
		}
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

func active() {
	calls := make(chan chan int, count)
	spawn(count, func() {
		for reply := make(chan int, 1); ; <-reply {
			calls <- reply
		}
	})
	repeat(1, func() { <-calls <- 1 })
}

func reflectBytes(c net.Conn, room int) {
	for data := make([]byte, room); ; {
		n, err := c.Read(data)
		if err != nil {
			return
		}
		c.Write(data[:n])
	}
}

func serve() {
	listener := must(net.Listen("tcp4", serverAddress()))
	fmt.Println("ready")
	for {
		go reflectBytes(must(listener.Accept()), 4096)
	}
}

// ---- Streams and datagrams ----

var listener net.Listener
var pairsMade int

func connect() (near, far net.Conn) {
	if pairsMade++; listener == nil || pairsMade%pairsForAPort == 0 {
		config := net.ListenConfig{KeepAlive: -1}
		config.SetMultipathTCP(false)
		listener = must(config.Listen(context.Background(), "tcp4", "127.0.0.1:0"))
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

func unixPair() (near, far net.Conn) {
	ends := must(syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0))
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
	go reflectBytes(far, piece)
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

func udpClient() net.Conn {
	far := must(net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	go func() {
		for buffer := make([]byte, size); ; {
			n, from, _ := far.ReadFromUDPAddrPort(buffer)
			must(far.WriteToUDPAddrPort(buffer[:n], from))
		}
	}()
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
	"semaphore":       func() { hold(make(semaphore, units)) },
	"key":             meet,
	"event":           meet,
	"cond":            meet,
	"monitor":         meet,
	"channel":         func() { channel(capacity, count, 1, false) },
	"channel-await":   func() { channel(capacity, count, 1, false) },
	"channel-timeout": func() { channel(1, count, 1, true) },
	"tcp":             func() { roundTrips(tcpPair, whole) },
	"tcp-timeout":     func() { roundTrips(tcpPair, inTime) },
	"until":           func() { roundTrips(tcpPair, line) },
	"writev":          func() { roundTrips(gatheringPair, whole) },
	"copy":            func() { roundTrips(relayedPair, whole) },
	"unix":            func() { roundTrips(unixPair, whole) },
	"tls":             func() { roundTrips(tlsPair, whole) },
	"pipe":            pipes,
	"pass-fd":         descriptors,
	"flood":           flood,
	"frames":          frames,
	"connect":         func() { reconnect(false) },
	"handshake":       func() { reconnect(true) },
	"udp":             udp,
	"udp-calls":       udpCalls,
	"file-read":       func() { pieces((*os.File).ReadAt) },
	"file-write":      func() { pieces((*os.File).WriteAt) },
	"file-stream":     fileStream,
	"open":            func() { repeat(1, func() { must(os.Open("data")).Close() }) },
	"stat":            func() { repeat(1, func() { must(os.Stat("data")) }) },
	"list":            func() { repeat(count, func() { must(os.ReadDir(strconv.Itoa(count))) }) },
	"process":         func() { many(func() { check(exec.Command("/bin/true").Run() == nil) }) },
	"signal":          awaitSignal,
	"http":            fetch,
	"dns":             query,
}

// The others share a meter, so only these run on more than one thread.
var threadedShapes = map[string]func(){
	"shared-mutex":     shareMutex,
	"shared-semaphore": shareUnits,
	"shared-channel":   func() { channel(sharedCapacity, max(threads/2, 1), (threads+1)/2, false) },
	"ring":             ring,
	"active":           active,
	"serve":            serve,
}

func main() {
	words := strings.Split(os.Args[1], ",")
	number := func(i int) int { return must(strconv.Atoi(words[i])) }
	count, size, threads = number(2), number(3), number(4)
	length = time.Duration(must(strconv.ParseFloat(os.Args[2], 64)) * 1e9)
	shape := threadedShapes[words[0]]
	if shape == nil && threads == 1 {
		shape = shapes[words[0]]
	}
	if shape == nil {
		os.Exit(unsupported)
	}
	message = append(bytes.Repeat([]byte{'x'}, size-1), '\n')
	runtime.GOMAXPROCS(threads)
	if length == 0 {
		laps.began, laps.cpuBegan = time.Now(), cpuNs()
	}
	shape()
	select {}
}
