// Command remote runs a program in one of the lab's guests as if it ran here:
// with its input, output, signals and exit code. It trusts whoever can reach it,
// so it belongs on the lab's own networks alone.
//
//	remote serve ADDRESS                   in the guest
//	remote run ADDRESS PROGRAM ARGUMENT... outside
package main

import (
	"encoding/gob"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"syscall"
	"time"
)

type message struct {
	Args           []string
	Stdin          []byte
	Signal         syscall.Signal
	Stdout, Stderr []byte
	Ended          bool // the input, or the program
	Code           int
}

// The exit codes of remote's own failures, as in a shell and in ssh.
const (
	cannotStart = 127
	guestGone   = 255
)

// connection carries messages both ways. Any goroutine may send.
type connection struct {
	mu  sync.Mutex
	out *gob.Encoder
	in  *gob.Decoder
}

func newConnection(socket net.Conn) *connection {
	return &connection{out: gob.NewEncoder(socket), in: gob.NewDecoder(socket)}
}

func (c *connection) send(m message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = c.out.Encode(m) // the next receive fails too
}

func (c *connection) receive() (m message, ok bool) {
	ok = c.in.Decode(&m) == nil
	return m, ok
}

// writer makes a function an io.Writer.
type writer func([]byte)

func (w writer) Write(b []byte) (int, error) {
	w(b)
	return len(b), nil
}

func main() {
	switch {
	case len(os.Args) == 3 && os.Args[1] == "serve":
		log.Fatal(serve(os.Args[2]))
	case len(os.Args) > 3 && os.Args[1] == "run":
		os.Exit(run(os.Args[2], os.Args[3:]))
	}
	log.Fatal("use remote serve ADDRESS, or remote run ADDRESS PROGRAM ARGUMENT...")
}

func serve(address string) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	fmt.Println("the guest is ready")
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			execute(newConnection(conn))
			_ = conn.Close() // the other end has gone
		}()
	}
}

// execute returns when the other end goes, and kills the program if it still runs.
func execute(c *connection) {
	request, _ := c.receive()
	if len(request.Args) == 0 {
		return
	}
	cmd := exec.Command(request.Args[0], request.Args[1:]...)
	cmd.Stdout = writer(func(b []byte) { c.send(message{Stdout: b}) })
	cmd.Stderr = writer(func(b []byte) { c.send(message{Stderr: b}) })
	cmd.WaitDelay = time.Second
	stdin, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		c.send(message{Stderr: fmt.Appendln(nil, err), Ended: true, Code: cannotStart})
		_, _ = c.receive() // the end of its input, which would reset the connection if it were left unread
		return
	}
	go func() {
		_ = cmd.Wait() // ProcessState has it
		c.send(message{Ended: true, Code: cmd.ProcessState.ExitCode()})
	}()
	// The errors below are ignored, because each means only that the program has ended.
	for {
		m, ok := c.receive()
		if !ok {
			_ = cmd.Process.Kill()
			return
		}
		_, _ = stdin.Write(m.Stdin)
		if m.Ended {
			_ = stdin.Close()
		}
		if m.Signal != 0 {
			_ = cmd.Process.Signal(m.Signal)
		}
	}
}

func run(address string, args []string) int {
	conn, err := net.DialTimeout("tcp", address, 30*time.Second)
	if err != nil {
		log.Fatal(err)
	}
	c := newConnection(conn)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	c.send(message{Args: args})
	go func() {
		input := writer(func(b []byte) { c.send(message{Stdin: b}) })
		_, _ = io.Copy(input, os.Stdin) // a failure ends the input too
		c.send(message{Ended: true})
		for s := range signals {
			number, _ := s.(syscall.Signal)
			c.send(message{Signal: number})
		}
	}()
	for {
		m, ok := c.receive()
		if !ok {
			log.Print("the guest has gone")
			return guestGone
		}
		_, _ = os.Stdout.Write(m.Stdout)
		_, _ = os.Stderr.Write(m.Stderr)
		if m.Ended {
			return m.Code
		}
	}
}
