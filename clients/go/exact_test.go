//go:build linux && (amd64 || arm64 || loong64 || ppc64le || riscv64)

package naysayer

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
)

// A fakeServer answers on redis.sock, and records the commands that are not a client's greeting.
type fakeServer struct {
	mutex    sync.Mutex
	commands []string
	password string
}

func serve(t *testing.T, dir string, reply func(command []string) string) *fakeServer {
	listener, s := must(net.Listen("unix", filepath.Join(dir, "redis.sock"))), &fakeServer{}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			connection, err := listener.Accept()
			if err != nil {
				return
			}
			go s.converse(connection, reply)
		}
	}()
	return s
}

func (s *fakeServer) converse(connection net.Conn, reply func([]string) string) {
	defer connection.Close()
	input := bufio.NewReader(connection)
	for {
		var count, length int
		if _, err := fmt.Fscanf(input, "*%d\r\n", &count); err != nil {
			return
		}
		command := make([]string, count)
		for i := range command {
			_, _ = fmt.Fscanf(input, "$%d\r\n", &length)
			word := make([]byte, length+2)
			_, _ = io.ReadFull(input, word)
			command[i] = string(word[:length])
		}
		_, _ = io.WriteString(connection, s.answer(command, reply))
	}
}

func (s *fakeServer) answer(command []string, reply func([]string) string) string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	switch command[0] {
	case "hello":
		s.password = command[len(command)-1]
		return "*0\r\n"
	case "client":
		return "+OK\r\n"
	}
	s.commands = append(s.commands, strings.Join(command, " "))
	return reply(command)
}

func (s *fakeServer) expect(t *testing.T, want ...string) {
	t.Helper()
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if !slices.Equal(s.commands, want) {
		t.Errorf("the server got %q, want %q", s.commands, want)
	}
	s.commands = nil
}

func always(reply string) func([]string) string { return func([]string) string { return reply } }

func TestOnlyMaybeKeysGoToTheServer(t *testing.T) {
	g := attachTo(t, specOf(textColumn).holding("a|\\", "deleted"))
	server := serve(t, g.dir, func(command []string) string {
		if command[0] == "MGET" {
			return "*2\r\n$-1\r\n$2\r\n{}\r\n"
		}
		return "*2\r\n:0\r\n:1\r\n"
	})
	if must(g.Exists(t.Context(), Text("x"))) || must(g.Get(t.Context(), Text("x"))) != nil {
		t.Error("an absent key was found")
	}
	server.expect(t)

	keys := keysOf(texts("x"), texts("deleted"), texts("y"), texts("a|\\"))
	if got := must(g.ExistsMany(t.Context(), keys)); !slices.Equal(got, []bool{false, false, false, true}) {
		t.Errorf("got %v", got)
	}
	if got := must(g.GetMany(t.Context(), keys)); got[0] != nil || got[1] != nil || string(got[3]) != "{}" {
		t.Errorf("got %q", got)
	}
	server.expect(t, `SMISMEMBER g deleted a\|\\`, `MGET g:deleted g:a\|\\`)

	if _, err := g.Exists(t.Context(), Text("deleted")); err == nil {
		t.Error("two answers were taken for one key")
	}
}

func TestWithNoFileEveryKeyGoesInCommandsOfBoundedSize(t *testing.T) {
	g := attach(t, newDir(t))
	serve(t, g.dir, func(command []string) string {
		if len(command) > 2+mostKeysInCommand {
			return "-ERR too many\r\n"
		}
		var reply strings.Builder
		fmt.Fprintf(&reply, "*%d\r\n", len(command)-2)
		for _, key := range command[2:] {
			fmt.Fprintf(&reply, ":%s\r\n", key)
		}
		return reply.String()
	})
	got := must(g.ExistsMany(t.Context(), intKeys(slices.Repeat([]int{1, 0, 0}, 3000)...)))
	if !slices.Equal(got, slices.Repeat([]bool{true, false, false}, 3000)) {
		t.Error("the answers are not those of the keys")
	}
	if _, err := g.Exists(t.Context(), Part{}); !errors.Is(err, ErrBadKey) {
		t.Errorf("got %v", err)
	}
}

func TestWroteAndSyncFindTheFileOfTheServerThatAnswered(t *testing.T) {
	s := specOf(integerColumn)
	g := attachTo(t, s.bytes())
	server := serve(t, g.dir, always("+OK\r\n"))

	publish(t, g.dir, s.holding(integers(1)))
	check(t, g.Wrote(t.Context(), Int(1)))
	expect(t, g, true, Int(1))
	publish(t, g.dir, s.holding(integers(2)))
	check(t, g.Sync(t.Context()))
	expect(t, g, true, Int(2))

	if err := g.WroteMany(t.Context(), keysOf(texts("x"), texts("3"))); !errors.Is(err, ErrBadKey) {
		t.Errorf("got %v", err)
	}
	server.expect(t, "NAYSAYER.WROTE g 1", "NAYSAYER.SYNC g 5000", "NAYSAYER.WROTE g 3")
}

func TestThePasswordComesFromTheOptionOrTheEnvironment(t *testing.T) {
	t.Setenv("NAYSAYER_PASSWORD", "environment")
	dir := newDir(t)
	server := serve(t, dir, always("+OK\r\n"))
	for want, g := range map[string]*Guard{"environment": attach(t, dir), "option": attach(t, dir, WithPassword("option"))} {
		check(t, g.Sync(t.Context()))
		server.mutex.Lock()
		if server.password != want {
			t.Errorf("got %q, want %q", server.password, want)
		}
		server.mutex.Unlock()
	}
}

func TestAFailureIsAnError(t *testing.T) {
	for reply, isOutage := range map[string]bool{"BUSY": true, "UNAVAILABLE": true, "NOGUARD": false, "NOAUTH": false} {
		g := attach(t, newDir(t))
		serve(t, g.dir, always("-"+reply+" why\r\n"))
		_, err := g.Exists(t.Context(), Int(1))
		if err == nil || errors.Is(err, ErrUnavailable) != isOutage || strings.Contains(err.Error(), "WithPassword") != (reply == "NOAUTH") {
			t.Errorf("%s gave %v", reply, err)
		}
	}

	g := attach(t, newDir(t))
	serve(t, g.dir, always("-BADKEY no\r\n"))
	if _, err := g.Get(t.Context(), Int(1)); !errors.Is(err, ErrBadKey) {
		t.Errorf("got %v", err)
	}
	check(t, g.Close())
	if err := g.Sync(t.Context()); !errors.Is(err, ErrClosed) {
		t.Errorf("got %v", err)
	}
}

type countingLogger struct{ atomic.Int64 }

func (l *countingLogger) Printf(context.Context, string, ...any) { l.Add(1) }

func TestAnOutageIsQuietAndEndsAsSoonAsTheServerIsBack(t *testing.T) {
	var lines countingLogger
	redis.SetLogger(&lines)
	t.Cleanup(logging.Enable)
	g := attach(t, newDir(t))
	// Enough failures to fill go-redis's pool, which is when it stops dialling.
	var calls sync.WaitGroup
	for range 20 * runtime.GOMAXPROCS(0) {
		calls.Go(func() {
			if err := g.Wrote(t.Context(), Int(1)); !errors.Is(err, ErrUnavailable) || !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("with no server: %v", err)
			}
		})
	}
	calls.Wait()
	serve(t, g.dir, always("+OK\r\n"))
	check(t, g.Wrote(t.Context(), Int(1)))
	if lines.Load() > 0 {
		t.Errorf("go-redis logged %d lines", lines.Load())
	}
}

func TestAContextEndsTheWaitForASilentServer(t *testing.T) {
	g := attach(t, newDir(t))
	cancelled, cancel := context.WithCancel(t.Context())
	serve(t, g.dir, func([]string) string { cancel(); return "" })
	if _, err := g.Exists(cancelled, Int(1)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	brief, stop := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer stop()
	if err := g.Sync(brief); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}
