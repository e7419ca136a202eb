// The contract and the meter, as case.h and meter.c have them.
package main

import (
	"bytes"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
	"unsafe"
)

const (
	batch          = 1000
	fanOut         = 10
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
		report(float64(cpuNs()-laps.cpuBegan)/total, "CPU ns")
		report(float64(wall)/total, "ns")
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

func report(value float64, unit string) { fmt.Printf("%.4f %s\n", value, unit) }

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
	debug.SetGCPercent(400) // The usual tuning for a small heap.
	if length == 0 {
		laps.began, laps.cpuBegan = time.Now(), cpuNs()
	}
	shape()
	select {}
}
