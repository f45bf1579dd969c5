// An HTTP service with incidents on demand. It prints its port once its methods are compiled.
import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;

public class Service {
	record Entry(Entry left, Entry right) {}

	static final Object index = new Object();
	static final Semaphore locked = new Semaphore(0);
	static final ExecutorService background = Executors.newSingleThreadExecutor(job -> new Thread(job, "background"));
	static volatile Runnable collect = () -> {};
	static Entry cache;
	static long sink;

	static Entry tree(int depth) {
		return depth == 0 ? null : new Entry(tree(depth - 1), tree(depth - 1));
	}

	static void checksum(int rounds) {
		long sum = 0;
		for (int i = 0; i < rounds; i++)
			sum = sum * 31 + i;
		sink = sum;
	}

	static void rebuildIndex(long nanoseconds) {
		synchronized (index) {
			locked.release();
			long end = System.nanoTime() + nanoseconds;
			do
				checksum(20000);
			while (System.nanoTime() < end);
		}
	}

	static void lookUp() {
		synchronized (index) {
			checksum(200);
		}
	}

	// Computes until another thread's collection is over, so that the safepoint is sure to stop it.
	static void renderReport() {
		var collection = background.submit(collect);
		while (!collection.isDone())
			checksum(2000);
	}

	static void handle(String path) {
		checksum(2000);
		if (path.equals("/entry"))
			lookUp();
		if (path.equals("/report"))
			renderReport();
	}

	static void serve(HttpExchange exchange) throws IOException {
		String path = exchange.getRequestURI().getPath();
		switch (path) {
		case "/admin/fill" -> {
			cache = tree(22);
			collect = System::gc;
			System.gc();
		}
		case "/admin/rebuild" -> {
			background.execute(() -> rebuildIndex(300_000_000));
			locked.acquireUninterruptibly();
		}
		case "/admin/collect" -> CompletableFuture.delayedExecutor(5, TimeUnit.MILLISECONDS, background).execute(collect);
		default -> handle(path);
		}
		exchange.sendResponseHeaders(200, -1);
		exchange.close();
	}

	public static void main(String[] arguments) throws IOException {
		for (int i = 0; i < 400; i++) {
			handle("/entry");
			handle("/report");
			rebuildIndex(0);
		}
		locked.drainPermits();
		HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", 0), 0);
		server.createContext("/", Service::serve);
		server.setExecutor(Executors.newFixedThreadPool(8));
		server.start();
		System.out.println(server.getAddress().getPort());
	}
}
