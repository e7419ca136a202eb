// The shapes of what requests share: context, leases, reader-writer locks and broadcasts.
package main

import (
	"context"
	"runtime"
	"sync"
)

type outerKey struct{}
type innerKey struct{}

func readContext() {
	value := new(int)
	ctx := context.WithValue(context.Background(), outerKey{}, value)
	ctx = context.WithValue(ctx, innerKey{}, nil)
	for ; ; ops.add(1) {
		check(ctx.Value(outerKey{}).(*int) == value)
	}
}

var newest context.Context

func with() {
	repeat(1, func() {
		newest = context.WithValue(context.Background(), outerKey{}, &ops)
		runtime.Gosched()
	})
}

// A channel of ready items is the lightest bounded pool.
func lease() {
	pool := make(chan *[8]int, units)
	for range units {
		pool <- new([8]int)
	}
	spawn(threads, func() {
		for own := new(meter); ; own.add(1) {
			item := <-pool
			item[0]++
			pool <- item
		}
	})
}

func readLock() {
	var lock sync.RWMutex
	spawn(threads, func() {
		for own := new(meter); ; own.add(1) {
			lock.RLock()
			lock.RUnlock()
		}
	})
}

// Go has no broadcast, so each subscriber has a channel.
func broadcast() {
	subscribers := make([]chan int, count)
	for i := range subscribers {
		c := make(chan int, capacity)
		subscribers[i] = c
		go func() {
			for expected := 0; ; expected++ {
				check(<-c == expected)
			}
		}()
	}
	for i := 0; ; i++ {
		for _, c := range subscribers {
			c <- i
		}
		ops.add(count)
	}
}
