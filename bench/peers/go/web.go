// The shapes of a web server with a client in the same process.
package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
)

func askServer(handler http.Handler, request []byte) {
	listener := listen("127.0.0.1:0")
	go http.Serve(listener, handler)
	conn := must(net.Dial("tcp4", listener.Addr().String()))
	for in, body := bufio.NewReader(conn), make([]byte, size); ; {
		must(conn.Write(request))
		for len(must(in.ReadSlice('\n'))) > len("\r\n") {
		}
		countMessage(body[:must(io.ReadFull(in, body))])
	}
}

func webPost() {
	head := fmt.Sprintf("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n", size)
	askServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := make([]byte, r.ContentLength)
		must(io.ReadFull(r.Body, body))
		w.Header().Set("Content-Type", "text/plain")
		w.Header().Set("Content-Length", r.Header.Get("Content-Length"))
		w.Write(body)
	}), append([]byte(head), message...))
}

func webFile() {
	askServer(http.FileServer(http.Dir(".")), []byte("GET /message.txt HTTP/1.1\r\nHost: a\r\n\r\n"))
}
