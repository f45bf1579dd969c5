/** Each new kind of request makes the JVM give up the handlers' code and compile them again. Then
 * it prints a line, and handles requests until it is killed. Every 100th is slow. A file named
 * surprise makes the JVM give up `handle` once more. */
public class Recompiled {
    static volatile long count;
    static volatile long pauseMillis;
    static volatile boolean surprised;

    static void pause() {
        try {
            if (pauseMillis > 0) Thread.sleep(pauseMillis);
        } catch (InterruptedException interruption) {
            throw new IllegalStateException(interruption);
        }
    }

    static void handleStatic(Runnable request) {
        request.run();
        count++;
    }

    void handle(Runnable request) {
        if (surprised) count--;
        request.run();
        count++;
    }

    void serve(Runnable request) {
        handleStatic(request);
        handle(request);
    }

    public static void main(String[] arguments) throws InterruptedException {
        Recompiled server = new Recompiled();
        Runnable quick = () -> count++, other = () -> count--, slow = Recompiled::pause;
        for (Runnable request : new Runnable[] {quick, other, slow})
            for (int i = 0; i < 100000; i++) server.serve(request);
        pauseMillis = 200;
        System.out.println("ready");
        for (int i = 1; ; i++) {
            surprised = new java.io.File("surprise").exists();
            server.serve(i % 100 == 0 ? slow : quick);
            Thread.sleep(2);
        }
    }
}
