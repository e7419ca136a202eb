// Go's servers.
package main

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const buffer = 4096

var accepted atomic.Int64

func echo(conn net.Conn) { echoBytes(conn, buffer) }

func echoBytes(conn net.Conn, room int) {
	defer conn.Close()
	data := make([]byte, room)
	for {
		size, err := conn.Read(data)
		if err != nil {
			return
		}
		conn.Write(data[:size])
	}
}

func echoLines(conn net.Conn) {
	defer conn.Close()
	reader := bufio.NewReaderSize(conn, buffer)
	for {
		line, err := reader.ReadSlice('\n')
		if err != nil {
			return
		}
		conn.Write(line)
	}
}

// A goroutine for each call, and a writer that flushes when no request is waiting.
func makeCalls(conn net.Conn) {
	const inFlight, slots = 1000, 1024
	type frame [64]byte
	var lock sync.Mutex
	waiting, requests := map[uint32]chan frame{}, make(chan frame, inFlight)
	for caller := range uint32(inFlight) {
		go func() {
			request, reply := frame{3: 60, 63: byte(caller)}, make(chan frame, 1)
			for seq := caller; ; seq += slots {
				binary.NativeEndian.PutUint32(request[4:], seq)
				lock.Lock()
				waiting[seq] = reply
				lock.Unlock()
				requests <- request
				check(<-reply == request)
			}
		}()
	}
	go func() {
		var request frame
		writer := bufio.NewWriterSize(conn, 1<<16)
		for request = range requests {
			writer.Write(request[:])
			if len(requests) == 0 {
				runtime.Gosched()
			}
			if len(requests) == 0 {
				writer.Flush()
			}
		}
	}()
	var reply frame
	for reader := bufio.NewReaderSize(conn, 1<<16); ; {
		length, err := reader.Peek(4)
		if err == nil {
			_, err = io.ReadFull(reader, reply[:4+binary.BigEndian.Uint32(length)])
		}
		if err != nil {
			return
		}
		seq := binary.NativeEndian.Uint32(reply[4:])
		lock.Lock()
		waiter := waiting[seq]
		delete(waiting, seq)
		lock.Unlock()
		waiter <- reply
	}
}

// Between TCP connections, io.Copy splices.
func relay(client net.Conn) {
	target := must(net.Dial("tcp4", "127.0.0.2:"+os.Getenv("BENCH_PORT")))
	go io.Copy(client, target)
	io.Copy(target, client)
}

// By default Go sets up keep-alive on each connection, and listens with multipath TCP.
func listen(address string) net.Listener {
	config := net.ListenConfig{KeepAlive: -1}
	config.SetMultipathTCP(false)
	return must(config.Listen(context.Background(), "tcp4", address))
}

func listenForLoad() net.Listener {
	defer fmt.Println("ready")
	return listen(serverAddress())
}

func serveTCP(session func(net.Conn)) {
	for listener := listenForLoad(); ; accepted.Add(1) {
		go session(must(listener.Accept()))
	}
}

func serveTLS(session func(net.Conn)) {
	serveTCP(func(conn net.Conn) { session(tls.Server(conn, tlsSettings())) })
}

func serveBusy() {
	go func() {
		for channel := make(chan int, 1); ; <-channel {
			channel <- 0
		}
	}()
	serveTCP(echo)
}

func serveLoaded() {
	go func() {
		for ; ; runtime.Gosched() {
			end := time.Now().Add(2 * time.Millisecond)
			for int(accepted.Load()) >= count && time.Now().Before(end) {
			}
		}
	}()
	serveTCP(echo)
}

func serveHTTP() {
	listener := listenForLoad()
	hello := []byte("Hello, World!")
	server := http.Server{Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain")
		w.Write(hello)
	})
	server.Serve(listener)
}

func serveUDP() {
	conn := must(net.ListenPacket("udp4", serverAddress())).(*net.UDPConn)
	fmt.Println("ready")
	data := make([]byte, buffer)
	for {
		size, from, err := conn.ReadFromUDPAddrPort(data)
		check(err == nil)
		conn.WriteToUDPAddrPort(data[:size], from)
	}
}

const (
	idSize       = 8
	mostInFlight = 16384
)

// A request's id ends in its place in a table. Records, with their timers and buffers, are reused.
type request struct {
	id      uint64
	client  netip.AddrPort
	answer  []byte
	bodies  [2][]byte
	missing [2]bool
	both    chan struct{}
	timer   *time.Timer
}

// A goroutine for each request, and one that reads each socket.
type aggregator struct {
	sync.Mutex
	front    *net.UDPConn
	backends [2]*net.UDPConn
	timeout  time.Duration
	table    []*request
	free     []*request
}

func (a *aggregator) newRequest() (r *request) {
	a.Lock()
	defer a.Unlock()
	if last := len(a.free) - 1; last >= 0 {
		r, a.free = a.free[last], a.free[:last]
	} else {
		check(len(a.table) < mostInFlight)
		r = &request{id: uint64(len(a.table)), both: make(chan struct{}, 1)}
		r.timer = time.NewTimer(a.timeout)
		a.table = append(a.table, r)
	}
	r.id += mostInFlight
	r.missing = [2]bool{true, true}
	return r
}

func (a *aggregator) await(r *request) {
	r.timer.Reset(a.timeout)
	select {
	case <-r.both:
		r.answer = append(append(r.answer, r.bodies[0]...), r.bodies[1]...)
	case <-r.timer.C:
		r.answer = append(r.answer, "timeout"...)
	}
	a.front.WriteToUDPAddrPort(r.answer, r.client)
	a.Lock()
	defer a.Unlock()
	r.missing = [2]bool{}
	if len(r.both) > 0 { // The second reply came just after the timeout.
		<-r.both
	}
	a.free = append(a.free, r)
}

func (a *aggregator) readReplies(index int) {
	for data := make([]byte, buffer); ; {
		size, err := a.backends[index].Read(data)
		if err != nil || size < idSize {
			continue
		}
		id := binary.NativeEndian.Uint64(data)
		a.Lock()
		if r := a.table[id%mostInFlight]; r.id == id && r.missing[index] {
			r.bodies[index] = append(r.bodies[index][:0], data[idSize:size]...)
			if r.missing[index] = false; !r.missing[1-index] {
				r.both <- struct{}{}
			}
		}
		a.Unlock()
	}
}

func withLargeBuffer(socket any) *net.UDPConn {
	conn := socket.(*net.UDPConn)
	check(conn.SetReadBuffer(4<<20) == nil)
	return conn
}

func serveAggregator() {
	a := &aggregator{timeout: time.Second}
	if ms, ok := os.LookupEnv("BENCH_TIMEOUT_MS"); ok {
		a.timeout = must(time.ParseDuration(ms + "ms"))
	}
	a.front = withLargeBuffer(must(net.ListenPacket("udp4", serverAddress())))
	for i := range a.backends {
		backend := fmt.Sprintf("127.0.0.%d:%s", 2+i, os.Getenv("BENCH_PORT"))
		a.backends[i] = withLargeBuffer(must(net.Dial("udp4", backend)))
		go a.readReplies(i)
	}
	fmt.Println("ready")
	for data := make([]byte, buffer); ; {
		size, from, err := a.front.ReadFromUDPAddrPort(data)
		if err != nil || size < idSize {
			continue
		}
		r := a.newRequest()
		r.client, r.answer = from, append(r.answer[:0], data[:idSize]...)
		binary.NativeEndian.PutUint64(data, r.id)
		for _, backend := range a.backends {
			backend.Write(data[:size])
		}
		go a.await(r)
	}
}
