// The peer of servers/uneven.cc, with two threads.

package main

import (
	"io"
	"log"
	"net/http"
	"runtime"
	"strconv"
)

func compute(steps string) string {
	state := uint64(88172645463325252)
	for range must(strconv.Atoi(steps)) {
		state ^= state << 13
		state ^= state >> 7
		state ^= state << 17
	}
	return strconv.FormatUint(state, 10)
}

func answerHTTP(reply http.ResponseWriter, request *http.Request) {
	io.WriteString(reply, compute(request.PathValue("steps")))
}

// A short Note has seven bytes before its text: gRPC's prefix, the field's tag and its length.
func answerGRPC(reply http.ResponseWriter, request *http.Request) {
	answer := compute(string(must(io.ReadAll(request.Body))[7:]))
	reply.Header().Set("Content-Type", "application/grpc")
	reply.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
	size := byte(len(answer))
	reply.Write(append([]byte{0, 0, 0, 0, size + 2, 10, size}, answer...))
}

func serveUneven(port, identity string) {
	runtime.GOMAXPROCS(2)
	http.HandleFunc("GET /cheap/{steps}", answerHTTP)
	http.HandleFunc("GET /compute/{steps}", answerHTTP)
	http.HandleFunc("POST /bench.Work/{method}", answerGRPC)
	server := http.Server{Addr: "127.0.0.1:" + port, Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	if identity != "" {
		log.Fatal(server.ListenAndServeTLS(identity, identity))
	}
	log.Fatal(server.ListenAndServe())
}
