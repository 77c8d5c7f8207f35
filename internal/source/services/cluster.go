package services

import (
	"cmp"
	"context"
	"reflect"
	"sync"
	"time"

	"github.com/fermata/fermata/internal/budget/wait"
	"github.com/fermata/fermata/internal/store/kv"
	"github.com/fermata/fermata/internal/store/relay"
	"github.com/fermata/fermata/protocol"
)

const (
	// announceInterval keeps a service that changes its status with every task from flooding the store.
	announceInterval = 50 * time.Millisecond
	instancesService = "service instances"
)

// An instanceInfo is what other processes know of an instance.
type instanceInfo struct {
	ID string `json:"id"` // unique to its process
	Address
	Open      bool     `json:"open,omitzero"`
	Functions []string `json:"functions,omitempty"`
	protocol.ServiceInstance
}

// A cluster shares the connected instances with the other processes on the store. Each process keeps
// its list in a bucket, under its node's name, and the survivors delete the list of a dead one.
type cluster struct {
	pool       *pool
	relay      *relay.Exchange
	table      kv.Table[[]instanceInfo]
	watchCache *kv.WatchCache[[]instanceInfo]
	stop       func()

	announcing  sync.Mutex
	announced   []instanceInfo
	announcedAs string
}

func joinCluster(ctx context.Context, local *pool, exchange *relay.Exchange, lists kv.Bucket) (_ *cluster, err error) {
	c := &cluster{pool: local, relay: exchange, table: kv.Table[[]instanceInfo]{Bucket: lists}}
	if c.watchCache, err = kv.NewWatchCache(ctx, lists, c.follow); err != nil {
		return nil, err
	}
	exchange.Handle(tasksService, local.serveTask)
	exchange.Handle(instancesService, func(stream *relay.Stream) { stream.Send(local.localInstances()) })
	c.stop = wait.Spawn(c.maintain)
	return c, nil
}

// leave withdraws this process's list. Call it after the last connection has ended.
func (c *cluster) leave() {
	c.stop()
	c.announce(context.Background())
	c.watchCache.Close()
}

func (c *cluster) follow(node string, list *[]instanceInfo) {
	if node != c.relay.Transport().Node() {
		c.pool.setRemoteInstances(c.relay, node, *cmp.Or(list, new([]instanceInfo)))
	}
}

func (c *cluster) maintain(ctx context.Context) {
	nodes := wait.NewNotifier() // it also fires periodically, which retries what has failed
	defer c.relay.Transport().OnNodes(nodes.Notify)()
	for nodes.Notify(); ; {
		select {
		case <-nodes:
			c.forgetDead(ctx)
		case <-c.pool.localChanged:
			time.Sleep(announceInterval)
		case <-ctx.Done():
			return
		}
		c.announce(ctx)
	}
}

// announce stores this process's list of instances, if it has changed. After a failure, maintain tries again.
func (c *cluster) announce(ctx context.Context) {
	c.announcing.Lock()
	defer c.announcing.Unlock()
	node, list := c.relay.Transport().Node(), c.pool.localInstances()
	for i := range list {
		list[i].Tasks = 0 // the count changes too often to store
	}
	if reflect.DeepEqual(list, c.announced) && (list == nil || node == c.announcedAs) {
		return
	}
	stored := &list
	if list == nil {
		stored = nil
	}
	if c.table.Put(ctx, node, stored, kv.Any, time.Time{}) == nil {
		c.announced, c.announcedAs = list, node
	}
}

func (c *cluster) forgetDead(ctx context.Context) {
	for node := range c.pool.remoteInstances() {
		if alive, err := c.relay.Transport().Alive(ctx, node); !alive && err == nil {
			c.follow(node, nil)
			_ = c.table.Put(ctx, node, nil, kv.Any, time.Time{}) // on failure, the next process to start deletes it
		}
	}
}

// askOthers asks the other processes for their instances.
func (c *cluster) askOthers(ctx context.Context) ([]instanceInfo, error) {
	if err := c.watchCache.Sync(ctx); err != nil {
		return nil, err
	}
	c.forgetDead(ctx)
	stored, streams := c.pool.remoteInstances(), map[string]*relay.Stream{}
	for node := range stored {
		streams[node] = c.relay.Dial(node, instancesService, struct{}{})
	}
	ctx, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	var all []instanceInfo
	for node, stream := range streams {
		var list []instanceInfo
		if stream.Receive(ctx, &list) != nil {
			list = stored[node]
			for i := range list {
				list[i].Tasks, list[i].Status, list[i].Message = 0, statusOffline, "the server that it is connected to does not respond"
			}
		}
		stream.Close()
		all = append(all, list...)
	}
	return all, nil
}
