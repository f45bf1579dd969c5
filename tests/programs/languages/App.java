/** Warms up, prints a line, and then handles requests until it is killed. Every 100th is slow. */
public class App {
    long sum;

    void rebuildIndex(long nanoseconds) {
        for (long end = System.nanoTime() + nanoseconds; System.nanoTime() < end; )
            for (int i = 0; i < 1000; i++) sum += i % 7;
    }

    void handle(long nanoseconds) {
        if (nanoseconds > 0) rebuildIndex(nanoseconds);
        sum++;
    }

    public static void main(String[] arguments) throws InterruptedException {
        App app = new App();
        for (int i = 0; i < 20000; i++) app.handle(i % 10 * 1000);
        System.out.println("ready");
        for (int i = 1; ; i++) {
            app.handle(i % 100 == 0 ? 200_000_000 : 0);
            Thread.sleep(5);
        }
    }
}
