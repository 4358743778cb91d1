package naysayer

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// ErrClosed is what the exact calls return after [Guard.Close].
var ErrClosed = errors.New("naysayer: the guard is closed")

// ErrUnavailable is in the error of an exact call if the server or its database is down or busy.
// Such a call is worth a retry.
var ErrUnavailable = errors.New("naysayer: unavailable")

const (
	// For a context with no deadline, so that a frozen server cannot hold a call for ever.
	defaultTimeout = 30 * time.Second

	// Both are well within the server's default limits.
	mostKeysInCommand  = 4096
	mostBytesInCommand = 1 << 20
)

// A server is the way to redis.sock. It connects when it is first needed.
type server struct {
	socket, password string

	mutex  sync.Mutex
	client *redis.Client
	closed bool
}

func (s *server) connect() (*redis.Client, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.closed {
		return nil, ErrClosed
	}
	if s.client == nil {
		s.client = redis.NewClient(&redis.Options{
			Network:  "unix",
			Addr:     s.socket,
			Dialer:   dial,
			Password: s.password,
			Protocol: 2,
			// Only the context limits a call, since a sync may be long.
			ContextTimeoutEnabled: true,
			ReadTimeout:           -1,
			WriteTimeout:          -1,
			// One retry gets past a connection to a server that has since been restarted.
			MaxRetries: 1,
		})
	}
	return s.client, nil
}

// dial leaves a failure for the connection to report. Otherwise go-redis would print each one on
// standard error, and after a few would repeat the last for up to a second without trying again.
func dial(ctx context.Context, network, address string) (net.Conn, error) {
	connection, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		unused, _ := net.Pipe()
		return failedConnection{unused, err}, nil
	}
	return connection, nil
}

type failedConnection struct {
	net.Conn
	cause error
}

func (c failedConnection) Read([]byte) (int, error)  { return 0, c.cause }
func (c failedConnection) Write([]byte) (int, error) { return 0, c.cause }

func (s *server) close() error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	client := s.client
	s.client, s.closed = nil, true
	if client == nil {
		return nil
	}
	return client.Close()
}

func (s *server) do(ctx context.Context, command []any) (any, error) {
	client, err := s.connect()
	if err != nil {
		return nil, err
	}
	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, defaultTimeout)
		defer cancel()
	}
	// While it waits for a reply, go-redis heeds the context's deadline but not its cancellation.
	done := make(chan *redis.Cmd, 1)
	go func() { done <- client.Do(ctx, command...) }()
	var reply any
	select {
	case result := <-done:
		reply, err = result.Result()
	case <-ctx.Done():
		err = ctx.Err()
	}
	deadline, _ := ctx.Deadline()
	switch {
	case err == nil:
		return reply, nil
	case redis.HasErrorPrefix(err, "BADKEY"):
		return nil, fmt.Errorf("%w: %w", ErrBadKey, err)
	case errors.Is(err, redis.ErrClosed):
		return nil, ErrClosed
	case !time.Now().Before(deadline):
		// The socket's timer can fire before the context's.
		return nil, fmt.Errorf("naysayer: %w", context.DeadlineExceeded)
	case redis.IsAuthError(err):
		return nil, fmt.Errorf("naysayer: give the server's password with WithPassword or NAYSAYER_PASSWORD: %w", err)
	case ctx.Err() == nil && isOutage(err):
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return nil, fmt.Errorf("naysayer: %w", err)
}

func isOutage(err error) bool {
	_, isReply := errors.AsType[redis.Error](err)
	return !isReply || redis.HasErrorPrefix(err, "BUSY") || redis.HasErrorPrefix(err, "UNAVAILABLE")
}

// commands divides words among commands that each start with head.
func commands(head []any, words [][]byte) iter.Seq[[]any] {
	return func(yield func([]any) bool) {
		for rest := words; len(rest) > 0; {
			command, size := slices.Clone(head), 0
			for len(rest) > 0 && len(command)-len(head) < mostKeysInCommand && size < mostBytesInCommand {
				command, size, rest = append(command, rest[0]), size+len(rest[0]), rest[1:]
			}
			if !yield(command) {
				return
			}
		}
	}
}
