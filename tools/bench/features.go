// Go's side of micro/features.h, with its standard library.

package main

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

var directory string

func text(size int) []byte {
	var all []byte
	for i := 0; len(all) < size; i++ {
		all = fmt.Appendf(all, "{\"id\":%d,\"name\":\"user %d\"}\n", i, i*7919%1000)
	}
	return all[:size]
}

func nest(outer context.Context, depth int) {
	if depth == 0 {
		check(outer.Err() == nil)
		return
	}
	inner, cancel := context.WithTimeout(outer, time.Duration(10+depth)*time.Second)
	defer cancel()
	nest(inner, depth-1)
}

// Atomic and crash-safe, as Weft's ReplaceFile and CopyFile are.
func replace(name string, from io.Reader) {
	file := must(os.CreateTemp(directory, "new"))
	must(io.Copy(file, from))
	check(file.Sync() == nil && file.Close() == nil && os.Rename(file.Name(), directory+name) == nil)
	parent := must(os.Open(directory))
	check(parent.Sync() == nil && parent.Close() == nil)
}

func compress(writer *gzip.Writer, plain []byte) []byte {
	var packed bytes.Buffer
	writer.Reset(&packed)
	must(writer.Write(plain))
	check(writer.Close() == nil)
	return packed.Bytes()
}

// Reads a body into memory, with one allocation if its length is known.
func readBody(body io.ReadCloser, length int64) int {
	defer body.Close()
	if length < 0 {
		return len(must(io.ReadAll(body)))
	}
	return must(io.ReadFull(body, make([]byte, length)))
}

// Gives a step that calls a new server, and expects a body of `least` bytes or more.
func call(handler http.HandlerFunc, kind string, body []byte, least int) func() {
	address := httptest.NewServer(handler).URL
	method := map[bool]string{true: "GET", false: "POST"}[body == nil]
	return func() {
		request := must(http.NewRequest(method, address, bytes.NewReader(body)))
		if kind != "" {
			request.Header.Set("Content-Type", kind)
		}
		reply := must(http.DefaultClient.Do(request))
		check(reply.StatusCode == 200 && readBody(reply.Body, reply.ContentLength) >= least)
	}
}

func sending(body []byte) http.HandlerFunc {
	return func(reply http.ResponseWriter, _ *http.Request) {
		reply.Header()["Content-Type"] = nil
		reply.Header().Set("Content-Length", strconv.Itoa(len(body)))
		reply.Write(body)
	}
}

type buffers struct{ sync.Pool }

func (b *buffers) Get() []byte       { return b.Pool.Get().([]byte) }
func (b *buffers) Put(buffer []byte) { b.Pool.Put(buffer) }

// Each prepares its work, and gives one step of it.
var features = map[string]func(size int) func(){
	"select": func(size int) func() {
		var c [8]chan int
		for i := range c {
			c[i] = make(chan int, 1)
		}
		next := 0
		return func() {
			next = (next + 1) % size
			c[next] <- 1
			if size == 2 {
				select {
				case <-c[0]:
				case <-c[1]:
				}
				return
			}
			select {
			case <-c[0]:
			case <-c[1]:
			case <-c[2]:
			case <-c[3]:
			case <-c[4]:
			case <-c[5]:
			case <-c[6]:
			case <-c[7]:
			}
		}
	},
	"timeout": func(size int) func() {
		return func() { nest(context.Background(), size) }
	},
	"cancel": func(size int) func() {
		return func() {
			scope, cancel := context.WithCancel(context.Background())
			defer cancel()
			var started atomic.Int64
			together(size, func(int) {
				timer := time.NewTimer(time.Hour)
				defer timer.Stop()
				if started.Add(1) == int64(size) {
					cancel()
				}
				select {
				case <-scope.Done():
				case <-timer.C:
				}
			})
		}
	},
	"for_each": func(size int) func() {
		return func() {
			var next atomic.Int64
			together(16, func(int) {
				for next.Add(1) <= int64(size) {
					runtime.Gosched()
				}
			})
		}
	},
	"topic": func(size int) func() {
		return func() {
			queues := make([]chan int, size)
			for i := range queues {
				queues[i] = make(chan int, 100)
			}
			together(size+1, func(index int) {
				for value := range 100 {
					if index < size {
						check(<-queues[index] == value)
						continue
					}
					for _, queue := range queues {
						queue <- value
					}
					runtime.Gosched()
				}
			})
		}
	},
	"semaphore": func(size int) func() {
		permits := make(chan struct{}, 2)
		return func() {
			together(size, func(int) {
				for range 100 {
					permits <- struct{}{}
					runtime.Gosched()
					<-permits
				}
			})
		}
	},
	"lines": func(size int) func() {
		ends := must(syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_NONBLOCK, 0))
		out := bufio.NewWriterSize(os.NewFile(uintptr(ends[0]), "out"), 16<<10)
		in := bufio.NewReaderSize(os.NewFile(uintptr(ends[1]), "in"), 1<<20)
		line := []byte(strings.Repeat("x", size-1) + "\n")
		return func() {
			together(2, func(side int) {
				for range 100 {
					if side == 0 {
						check(len(must(in.ReadSlice('\n'))) == size)
					} else {
						must(out.Write(line))
					}
				}
				check(side == 0 || out.Flush() == nil)
			})
		}
	},
	"udp": func(size int) func() {
		server := must(net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}))
		client := must(net.Dial("udp4", server.LocalAddr().String()))
		go func() {
			for buffer := make([]byte, size); ; {
				_, from, _ := server.ReadFromUDPAddrPort(buffer)
				must(server.WriteToUDPAddrPort(buffer, from))
			}
		}()
		message := text(size)
		return func() { check(must(client.Write(message)) == must(client.Read(message))) }
	},
	"list_directory": func(size int) func() {
		for i := range size {
			must(os.Create(fmt.Sprint(directory, "/", i))).Close()
		}
		return func() { check(len(must(os.ReadDir(directory))) == size) }
	},
	"read_file": func(size int) func() {
		replace("/file", bytes.NewReader(text(size)))
		return func() { check(len(must(os.ReadFile(directory+"/file"))) == size) }
	},
	"replace_file": func(size int) func() {
		contents := text(size)
		return func() { replace("/file", bytes.NewReader(contents)) }
	},
	"copy_file": func(size int) func() {
		replace("/file", bytes.NewReader(text(size)))
		return func() {
			from := must(os.Open(directory + "/file"))
			defer from.Close()
			replace("/copy", from)
		}
	},
	"capture": func(size int) func() {
		input := text(size)
		return func() {
			command := exec.Command("cat")
			command.Stdin = bytes.NewReader(input)
			check(len(must(command.Output())) == size)
		}
	},
	"query": func(size int) func() {
		var fields []string
		for i := range size {
			fields = append(fields, fmt.Sprint("name", i, "=a+b%2Fc"))
		}
		query := strings.Join(fields, "&")
		return func() { check(len(must(url.ParseQuery(query))) == size) }
	},
	"gzip": func(size int) func() {
		plain, writer := text(size), must(gzip.NewWriterLevel(nil, 4))
		return func() { check(len(compress(writer, plain)) < size) }
	},
	"gunzip": func(size int) func() {
		packed := compress(must(gzip.NewWriterLevel(nil, 4)), text(size))
		var reader gzip.Reader
		return func() {
			check(reader.Reset(bytes.NewReader(packed)) == nil && len(must(io.ReadAll(&reader))) == size)
		}
	},
	"quote_json": func(size int) func() {
		plain := string(text(size))
		return func() { check(len(must(json.Marshal(plain))) > size) }
	},
	"fetch": func(size int) func() { return call(sending(text(size)), "", nil, size) },
	"upload": func(size int) func() {
		return call(func(_ http.ResponseWriter, request *http.Request) {
			check(readBody(request.Body, request.ContentLength) == size)
		}, "", text(size), 0)
	},
	"reverse_proxy": func(size int) func() {
		proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(httptest.NewServer(sending(text(size))).URL)))
		proxy.BufferPool = &buffers{sync.Pool{New: func() any { return make([]byte, 128<<10) }}}
		return call(proxy.ServeHTTP, "", nil, size)
	},
	"multipart": func(size int) func() {
		part := "--edge\r\nContent-Disposition: form-data; name=\"a\"\r\n\r\n" + string(text(size/3)) + "\r\n"
		return call(func(_ http.ResponseWriter, request *http.Request) {
			reader, all := must(request.MultipartReader()), int64(0)
			for next, err := reader.NextPart(); err == nil; next, err = reader.NextPart() {
				all += must(io.Copy(io.Discard, next))
			}
			check(all == int64(size))
		}, "multipart/form-data; boundary=edge", []byte(strings.Repeat(part, 3)+"--edge--\r\n"), 0)
	},
	"events": func(size int) func() {
		data := text(size)
		return call(func(reply http.ResponseWriter, _ *http.Request) {
			reply.Header().Set("Content-Type", "text/event-stream")
			for range 10 {
				event := bytes.ReplaceAll(data, []byte("\n"), []byte("\ndata: "))
				fmt.Fprintf(reply, "data: %s\n\n", event)
				reply.(http.Flusher).Flush()
			}
		}, "", nil, 10*size)
	},
}
