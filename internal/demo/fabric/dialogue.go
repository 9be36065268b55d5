package fabric

import "time"

// exchange is a request and its response, in bytes.
type exchange struct {
	request, response int
	// work is how long the server takes to answer.
	work time.Duration
}

// dialogue is the two programs at the ends of a connection. The client makes its requests one after another, and then closes.
type dialogue struct {
	network        *network
	client, server *endpoint
	exchanges      []exchange // those that the server has not begun
	done           func()

	// The bytes that each side must have received before it acts again.
	clientAwaits, serverAwaits int
	isServersTurn              bool
}

// converse opens a connection for some exchanges. It calls done, unless that is nil, when the connection has closed.
func (n *network) converse(f flow, exchanges []exchange, done func()) {
	d := &dialogue{network: n, client: n.newEndpoint(f), server: n.newEndpoint(f.reverse()), exchanges: exchanges, done: done}
	d.client.program = d.runClient
	d.server.program = d.runServer
	d.client.open()
}

func (d *dialogue) runClient() {
	d.forgetIfDone()
	if d.isServersTurn || d.client.received < d.clientAwaits {
		return
	}
	d.isServersTurn = true
	pause := d.network.between(50*time.Microsecond, 500*time.Microsecond)
	if len(d.exchanges) == 0 {
		d.network.after(pause, d.client.close)
		return
	}
	request := d.exchanges[0].request
	d.serverAwaits += request
	d.network.after(pause, func() { d.client.write(request) })
}

func (d *dialogue) runServer() {
	d.forgetIfDone()
	if d.server.peerClosed {
		d.server.close()
		return
	}
	if !d.isServersTurn || len(d.exchanges) == 0 || d.server.received < d.serverAwaits {
		return
	}
	d.isServersTurn = false
	next := d.exchanges[0]
	d.exchanges = d.exchanges[1:]
	d.clientAwaits += next.response
	d.network.after(next.work, func() { d.server.write(next.response) })
}

func (d *dialogue) forgetIfDone() {
	if !d.client.isDone() || !d.server.isDone() {
		return
	}
	delete(d.network.receivers, d.client.flow)
	delete(d.network.receivers, d.server.flow)
	if d.done != nil {
		d.done()
	}
}

// refuse has a client try a port on which nothing listens.
func (n *network) refuse(f flow) {
	client := n.newEndpoint(f)
	n.receivers[f] = func(p *packet) {
		n.send(packet{flow: f.reverse(), ack: p.seq + 1, flags: rst | ack})
	}
	n.receivers[f.reverse()] = func(*packet) {
		n.truth.refusals++
		client.retryTimer.stop()
		delete(n.receivers, f)
		delete(n.receivers, f.reverse())
	}
	client.open()
}
