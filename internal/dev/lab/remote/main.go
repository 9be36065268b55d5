// Command remote runs a program in one of the lab's guests as if it ran here:
// with its input, output, signals and exit code. It trusts whoever can reach it,
// so it belongs on the lab's own links alone.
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

type link struct {
	mu  sync.Mutex
	out *gob.Encoder
	in  *gob.Decoder
}

func newLink(conn net.Conn) *link { return &link{out: gob.NewEncoder(conn), in: gob.NewDecoder(conn)} }

func (l *link) send(m message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = l.out.Encode(m) // the next receive finds out
}

func (l *link) receive() (m message, ok bool) {
	ok = l.in.Decode(&m) == nil
	return m, ok
}

type writer func([]byte)

func (w writer) Write(b []byte) (int, error) { w(b); return len(b), nil }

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
			execute(newLink(conn))
			_ = conn.Close() // the other end has gone
		}()
	}
}

// execute returns when the other end goes, and kills the program if it still runs.
func execute(l *link) {
	m, ok := l.receive()
	if !ok || len(m.Args) == 0 {
		return
	}
	cmd := exec.Command(m.Args[0], m.Args[1:]...)
	cmd.Stdout, cmd.Stderr = writer(func(b []byte) { l.send(message{Stdout: b}) }), writer(func(b []byte) { l.send(message{Stderr: b}) })
	cmd.WaitDelay = time.Second
	stdin, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		l.send(message{Stderr: fmt.Appendln(nil, err), Ended: true, Code: 127})
		_, _ = l.receive() // the end of its input, which would reset the connection if it were left unread
		return
	}
	go func() {
		_ = cmd.Wait() // ProcessState has it
		l.send(message{Ended: true, Code: cmd.ProcessState.ExitCode()})
	}()
	// Each of these fails only for a program that has ended.
	for m, ok = l.receive(); ok; m, ok = l.receive() {
		if _, _ = stdin.Write(m.Stdin); m.Ended {
			_ = stdin.Close()
		}
		if m.Signal != 0 {
			_ = cmd.Process.Signal(m.Signal)
		}
	}
	_ = cmd.Process.Kill()
}

func run(address string, args []string) int {
	conn, err := net.DialTimeout("tcp", address, 30*time.Second)
	if err != nil {
		log.Fatal(err)
	}
	l, signals := newLink(conn), make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	l.send(message{Args: args})
	go func() {
		_, _ = io.Copy(writer(func(b []byte) { l.send(message{Stdin: b}) }), os.Stdin) // a failure ends the input too
		l.send(message{Ended: true})
		for s := range signals {
			number, _ := s.(syscall.Signal)
			l.send(message{Signal: number})
		}
	}()
	for m, ok := l.receive(); ok; m, ok = l.receive() {
		_, _ = os.Stdout.Write(m.Stdout)
		if _, _ = os.Stderr.Write(m.Stderr); m.Ended {
			return m.Code
		}
	}
	log.Print("the guest has gone")
	return 255
}
