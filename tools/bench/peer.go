// Go's side of the comparison.
//
//	peer WORK SIZE THREADS SECONDS DIRECTORY   prints the nanoseconds for one unit of that work
//	peer echo|http PORT                        serves on loopback, with one thread
//	peer uneven PORT IDENTITY                  serves uneven.go, with TLS unless IDENTITY is empty
package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"sync"
	"time"
)

// Runs work in that many goroutines, and waits for them.
func together(count int, work func(index int)) {
	var group sync.WaitGroup
	group.Add(count)
	for index := range count {
		go func() {
			work(index)
			group.Done()
		}()
	}
	group.Wait()
}

func check(ok bool) {
	if !ok {
		log.Fatal("the wrong value")
	}
}

// Each does some of its work, and returns how many units that was.
var works = map[string]func(size int) int{
	"yield": func(size int) int {
		each := max(200_000/size, 100)
		together(size, func(int) {
			for range each {
				runtime.Gosched()
			}
		})
		return size * each
	},
	"spawn": func(size int) int {
		rounds := max(10_000/size, 1)
		for range rounds {
			together(size, func(int) {})
		}
		return size * rounds
	},
	"stream": func(size int) int {
		const count = 200_000
		channel := make(chan int, size)
		together(2, func(side int) {
			for i := range count {
				if side == 0 {
					channel <- i
				} else {
					check(<-channel == i)
				}
			}
		})
		return count
	},
	"round_trip": func(int) int {
		const count = 20_000
		ping, pong := make(chan int), make(chan int)
		together(2, func(side int) {
			for i := range count {
				if side == 0 {
					ping <- i
					check(<-pong == i)
				} else {
					pong <- <-ping
				}
			}
		})
		return count
	},
	"mutex": func(size int) int {
		var mutex sync.Mutex
		each, total := 400_000/size, 0
		together(size, func(int) {
			for range each {
				mutex.Lock()
				total++
				mutex.Unlock()
			}
		})
		check(total == size*each)
		return total
	},
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func echo(connection net.Conn) {
	defer connection.Close()
	buffer := make([]byte, 4096)
	for {
		size, err := connection.Read(buffer)
		if err == nil {
			_, err = connection.Write(buffer[:size])
		}
		if err != nil {
			return
		}
	}
}

func serve(kind, port string) {
	runtime.GOMAXPROCS(1)
	listener := must(net.Listen("tcp", "127.0.0.1:"+port))
	for kind == "echo" {
		go echo(must(listener.Accept()))
	}
	log.Fatal(http.Serve(listener, http.HandlerFunc(func(reply http.ResponseWriter, _ *http.Request) {
		reply.Header().Set("Content-Type", "text/plain")
		io.WriteString(reply, "Hello, World!")
	})))
}

func main() {
	debug.SetGCPercent(800)
	if len(os.Args) == 3 {
		serve(os.Args[1], os.Args[2])
	}
	if len(os.Args) == 4 {
		serveUneven(os.Args[2], os.Args[3])
	}
	work, size := works[os.Args[1]], must(strconv.Atoi(os.Args[2]))
	runtime.GOMAXPROCS(must(strconv.Atoi(os.Args[3])))
	if feature, found := features[os.Args[1]]; found {
		directory = os.Args[5]
		step := feature(size)
		// So that reading the clock does not count.
		times := max(1, 300/size)
		work = func(int) int {
			for range times {
				step()
			}
			return times
		}
	}
	limit := must(time.ParseDuration(os.Args[4] + "s"))
	work(size)
	start, units := time.Now(), 0
	for time.Since(start) < limit {
		units += work(size)
	}
	fmt.Println(float64(time.Since(start).Nanoseconds()) / float64(units))
}
